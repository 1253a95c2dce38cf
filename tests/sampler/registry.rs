use batchline::sampler::*;
use serde::Deserialize;

fn build(registry: &Registry, config: &str) -> Result<String, String> {
    let sampler = config.parse().and_then(|config| registry.build(&config));
    sampler.map(|sampler| sampler.describe()).map_err(|error| error.to_string())
}

#[test]
fn configurations_give_the_samplers_that_code_gives() {
    let cases: [(&str, &dyn Sampler); 11] = [
        ("default_train", &Global::train()),
        (r#" "default_eval" "#, &Global::eval()),
        (r#"{"type":"global"}"#, &Global::train()),
        (r#"{"type":"global","args":{"shuffle":false,"extend":true}}"#, &Global::eval()),
        (r#"{"type":"local","args":{"extend":true}}"#, &Local::train().extend(true)),
        (r#"{"type":"group","args":{"group_size":3,"mode":"eval"}}"#, &Group::eval(3)),
        (r#"{"type":"repeated","args":{"repeats":3}}"#, &Repeated::new(3)),
        (r#"{"type":"block","args":{"block_size":9}}"#, &BlockShuffle::new(9)),
        (r#"{"type":"weighted","args":{"weights":[1,2]}}"#, &Weighted::new([1, 2]).unwrap()),
        (
            r#"{"type":"mixed","args":{"lens":[4],"weights":[1],"epoch_len":9}}"#,
            &Mixed::new([4], [1]).unwrap().epoch_len(9),
        ),
        (
            r#"{"type":"buckets","args":{"lengths":[4],"token_budget":9}}"#,
            &LengthBuckets::new([4], 9).unwrap(),
        ),
    ];
    for (config, sampler) in cases {
        assert_eq!(build(&Registry::new(), config), Ok(sampler.describe()));
    }
}

#[test]
fn mistakes_list_what_is_known_for_users_samplers_too() {
    #[derive(Deserialize)]
    struct Args {
        pairs: usize,
    }
    let registry = Registry::new().register("paired", |args: Args| Ok(Group::eval(2 * args.pairs)));
    let paired = build(&registry, r#"{"type":"paired","args":{"pairs":2}}"#);
    assert_eq!(paired, Ok(Group::eval(4).describe()));
    for (config, expected) in [
        (
            "globl",
            "known: block, buckets, default_eval, default_train, global, group, lanes, local, mixed, paired",
        ),
        (r#"{"type":"global","args":{"shufle":true}}"#, "`shufle`; known: shuffle, extend"),
        (r#"{"type":"paired","args":{"pair":1}}"#, "`pair`; known: pairs"),
        (r#"{"type":"default_eval","args":{"a":1}}"#, "known: none"),
        (r#"{"type":"group"}"#, "missing field `group_size`"),
        (r#"{"type":"group","args":{"group_size":1,"mode":"x"}}"#, "`train` or `eval`"),
        (r#"{"type":"block","args":{"block_size":"2","window":1}}"#, "argument `block_size`"),
        (r#"{"type":"block","args":{"block_size":2,"window":-1}}"#, "argument `window`"),
        (r#"{"type":"block","args":{"window":1}}"#, "wrong arguments"),
        (r#"{"type":"global","arg":{}}"#, "`type` or `args`"),
        ("{", "not valid JSON"),
    ] {
        let error = build(&registry, config).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

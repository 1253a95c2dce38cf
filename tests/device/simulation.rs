//! Every ready-made source with its collators, under random settings, bad samples and resumes.
//! The model is the same job on one worker, on local files, on the host and unbroken.

use batchline::batch::{Element, Stack, bf16};
use batchline::loader::Builder;
use batchline::sampler::{BlockShuffle, Global, Lanes, Local, Repeated};
use batchline::table::Features;
use batchline::text::{Inputs, Packing, Padding, Tokens};
use batchline::vision::{Images, Recipe};
use batchline::{KeyedRng, Loader, State, Topology};

use crate::common::for_each_seed;
use crate::conformance::Backend;
use crate::sources::{Files, Kind, Source, Sources, indexed, mapped};

const BATCHES: usize = 8;

/// All that may change a byte follows from the seed.
fn job<Item: 'static>(seed: u64, (builder, kind): Source<Item>) -> Builder<Item> {
    let (rng, is_indexed) = (&mut KeyedRng::new(!seed), kind == Kind::Indexed);
    let builder = match rng.below(8) {
        0 if is_indexed => builder.sampler(Global::eval()),
        1 if is_indexed => builder.sampler(Local::train()),
        2 if is_indexed => builder.sampler(Repeated::new(2)),
        3 if is_indexed => builder.sampler(BlockShuffle::new(4)),
        4 if is_indexed => builder.sampler(Lanes::new(2, 3)),
        _ => builder,
    };
    let (world, bad) = (1 + rng.below(3), rng.below(22));
    let topology = Topology::new(rng.below(world) as u32, world as u32).unwrap();
    let builder = builder.seed(seed).topology(topology).batch_size(1 + rng.below(4) as usize);
    // A live source's first batch needs a good sample.
    let is_bad = move |index| index % 11 == bad && (kind != Kind::Live || index > 11);
    builder.accumulate(1 + rng.below(2) as usize).skip_bad_samples(u64::MAX).try_map(
        move |item, context| if is_bad(context.index()) { Err("bad".into()) } else { Ok(item) },
    )
}

/// What may change no byte.
#[derive(Clone)]
struct Run<'a> {
    sources: &'a Sources,
    workers: usize,
    prefetch: usize,
    memory_limit: usize,
    state: Option<State>,
    batches: usize,
}

/// A batch's indices, validity and arrays, and the state after it.
type Seen = ((Vec<u64>, Vec<bool>, Vec<Vec<u8>>), State);

impl Run<'_> {
    fn apply<Item>(&self, builder: Builder<Item>) -> Builder<Item> {
        let builder = builder.workers(self.workers).prefetch(self.prefetch);
        builder.memory_limit(self.memory_limit).resume(self.state.clone())
    }

    fn read<T: 'static>(
        &self,
        loader: Loader<T>,
        arrays: impl Fn(&T) -> Vec<Vec<u8>>,
    ) -> Vec<Seen> {
        let batches = loader.into_batches().into_iter().take(self.batches).map(Result::unwrap);
        batches
            .map(|it| ((it.indices().to_vec(), it.valid().to_vec(), arrays(&it)), it.state()))
            .collect()
    }
}

fn compare(
    rng: &mut KeyedRng,
    files: &Files,
    kind: Kind,
    on_host: &dyn Fn(&Run) -> Vec<Seen>,
    on_device: &dyn Fn(&Run) -> Vec<Seen>,
) {
    let (local, remote) = (files.local(), rng.chance(0.1).then(|| files.served()));
    let (memory_limit, batches) = (1 << 30, BATCHES);
    let plain = Run { sources: local, workers: 1, prefetch: 1, memory_limit, state: None, batches };
    let (model, mut seen) = (on_host(&plain), Vec::<Seen>::new());
    assert_eq!(model.len(), BATCHES);
    while seen.len() < BATCHES {
        let saved = seen.last().map(|it| serde_json::to_string(&it.1).unwrap());
        let most = if kind == Kind::Live { BATCHES } else { 1 + rng.below(12) as usize };
        let run = Run {
            sources: remote.as_ref().filter(|_| rng.chance(0.8)).map_or(local, |it| &it.sources),
            workers: if rng.chance(0.1) { 32 } else { 1 + rng.below(4) as usize },
            prefetch: 1 + rng.below(5) as usize,
            memory_limit: [0, 500, 1 << 30][rng.below(3) as usize],
            state: saved.map(|json| serde_json::from_str(&json).unwrap()),
            batches: most.min(BATCHES - seen.len()),
        };
        seen.extend(if rng.chance(0.7) { on_device(&run) } else { on_host(&run) });
    }
    for (step, (seen, model)) in seen.iter().zip(&model).enumerate() {
        assert_eq!(seen.0, model.0, "at step {step}");
        // Remote token files give a state no digest.
        assert!(remote.is_some() || seen.1 == model.1, "{:?} is not {:?}", seen.1, model.1);
    }
}

fn bytes<T: Element>(values: &[T]) -> Vec<u8> {
    bytemuck::cast_slice(values).to_vec()
}

fn simulate<B: Backend>(seed: u64, files: &Files, backend: &B, decodes: bool) {
    let rng = &mut KeyedRng::new(seed);
    let choice = rng.next_u64();
    // The source, the collators for the host and for the device, and the arrays with their types.
    macro_rules! check {
        ($source:expr, $host:expr, $device:expr; |$it:pat_param| $($array:expr => $type:ty),+) => {{
            let source: fn(&Sources, u64) -> Source<_> = $source;
            let builder = |run: &Run| run.apply(job(seed, source(run.sources, choice)));
            let on_host = |run: &Run| {
                let loader = builder(run).collate($host).build().unwrap();
                run.read(loader, |$it| vec![$(bytes::<$type>($array)),+])
            };
            let on_device = |run: &Run| {
                let builder = builder(run).collate($device).prefetch_to(backend.device());
                run.read(builder.build().unwrap(), |$it| vec![$(bytes(&backend.read::<$type>($array)())),+])
            };
            compare(rng, files, source(files.local(), choice).1, &on_host, &on_device)
        }};
        ($source:expr, $collator:expr; $($arrays:tt)+) => { check!($source, $collator, $collator; $($arrays)+) };
    }
    let deit = || Recipe::deit(12).classes(3).dtype::<bf16>();
    match rng.below(if decodes { 10 } else { 8 }) {
        0 | 1 => check!(Sources::documents, Padding::<i64>::new(0).labels(-100);
            |it| &it.tokens => i64, it.labels.as_ref().unwrap() => i64),
        2 => check!(Sources::rows, Packing::<u32>::new(0);
            |it| &it.tokens => u32, &it.segment_ids => u32, &it.positions => u32),
        3 => check!(Sources::windows, Tokens::<i64>::new();
            |it| &it.inputs => i64, &it.targets => i64),
        4 => {
            check!(|from, choice| mapped(from.windows(choice), |it| (it.to_vec().unwrap()[0], it)),
                (Stack::new(), Inputs::<u32>::new());
            |(first, inputs)| first => u32, inputs => u32)
        }
        5 => check!(|from, _| indexed(from.table.clone()), Features::new();
            |it| &it.features => f32, &it.labels => i64),
        6 => {
            check!(Sources::photos, Images::train(12); |it| &it.pixels => u8, &it.labels => i64)
        }
        7 => check!(Sources::photos, deit();
            |it| &it.pixels => bf16, it.soft_labels.as_ref().unwrap() => f32),
        8 => check!(Sources::photos, Images::train(12), Images::train(12).decode_on_device();
            |it| &it.pixels => u8, &it.labels => i64),
        _ => check!(Sources::photos, deit(), deit().decode_on_device();
            |it| &it.pixels => bf16, it.soft_labels.as_ref().unwrap() => f32),
    }
}

/// `decodes` is whether the device can decode JPEGs.
pub fn run(backend: &(impl Backend + Sync), decodes: bool) {
    let files = Files::new();
    for_each_seed("0..100", |seed| simulate(seed, &files, backend, decodes));
}

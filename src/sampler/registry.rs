//! Samplers from configuration files.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    BlockShuffle, Global, Group, Lanes, LengthBuckets, Local, Mixed, Repeated, Sampler, Weighted,
};
use crate::{Error, Result};

/// A sampler as a configuration file names it: `"default_train"`, `"default_eval"`, or a map
/// such as `{"type": "global", "args": {"shuffle": false}}`.
///
/// It deserializes from any self-describing format, and parses from a name or from JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Config(Value);

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.starts_with(['{', '"']) {
            return Ok(Self(text.into()));
        }
        serde_json::from_str(text)
            .map_err(|cause| Error::config("the sampler is not valid JSON").with_source(cause))
    }
}

type Factory = dyn Fn(&Map<String, Value>) -> Result<Box<dyn Sampler>> + Send + Sync;

/// Builds samplers from a [`Config`]. It knows the built-in ones, and yours once registered.
pub struct Registry {
    factories: BTreeMap<String, Box<Factory>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a sampler's name, or its `type` and `args`")]
struct WithArgs {
    r#type: String,
    args: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct NoArgs {}

#[derive(Deserialize)]
struct GroupArgs {
    group_size: usize,
    #[serde(default)]
    mode: Mode,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Train,
    Eval,
}

#[derive(Deserialize)]
struct BlockArgs {
    block_size: u64,
    window: Option<u64>,
}

#[derive(Deserialize)]
struct LanesArgs {
    lanes: u64,
    block_size: u64,
    shuffle_window: Option<u64>,
}

#[derive(Deserialize)]
struct RepeatedArgs {
    repeats: u64,
}

#[derive(Deserialize)]
struct WeightedArgs {
    weights: Vec<f64>,
    epoch_len: Option<u64>,
}

#[derive(Deserialize)]
struct MixedArgs {
    lens: Vec<u64>,
    weights: Vec<f64>,
    epoch_len: Option<u64>,
    #[serde(default)]
    reweight_on_resume: bool,
}

#[derive(Deserialize)]
struct BucketArgs {
    lengths: Vec<usize>,
    token_budget: usize,
    shuffle: Option<bool>,
    multiple_of: Option<usize>,
}

impl Registry {
    /// A registry of the built-in samplers.
    pub fn new() -> Self {
        Self { factories: BTreeMap::new() }
            .register("default_train", |NoArgs {}| Ok(Global::train()))
            .register("default_eval", |NoArgs {}| Ok(Global::eval()))
            .register("global", |settings| Ok(Global(settings)))
            .register("local", |settings| Ok(Local(settings)))
            .register("group", |GroupArgs { group_size, mode }| match mode {
                Mode::Train => Ok(Group::train(group_size)),
                Mode::Eval => Ok(Group::eval(group_size)),
            })
            .register("block", |BlockArgs { block_size, window }| {
                let window = window.unwrap_or(BlockShuffle::DEFAULT_WINDOW);
                Ok(BlockShuffle::new(block_size).window(window))
            })
            .register("lanes", |LanesArgs { lanes, block_size, shuffle_window }| {
                Ok(Lanes::new(lanes, block_size)
                    .shuffle_window(shuffle_window.unwrap_or(block_size)))
            })
            .register("repeated", |RepeatedArgs { repeats }| Ok(Repeated::new(repeats)))
            .register("weighted", |WeightedArgs { weights, epoch_len }| {
                let epoch_len = epoch_len.unwrap_or(weights.len() as u64);
                Ok(Weighted::new(weights)?.epoch_len(epoch_len))
            })
            .register("mixed", |args: MixedArgs| {
                let mixed = Mixed::new(args.lens, args.weights)?;
                let mixed = mixed.reweight_on_resume(args.reweight_on_resume);
                Ok(match args.epoch_len {
                    Some(epoch_len) => mixed.epoch_len(epoch_len),
                    None => mixed,
                })
            })
            .register("buckets", |BucketArgs { lengths, token_budget, shuffle, multiple_of }| {
                let buckets = LengthBuckets::new(lengths, token_budget)?;
                buckets.shuffle(shuffle.unwrap_or(true)).multiple_of(multiple_of.unwrap_or(1))
            })
    }

    /// Adds a type, or replaces the one of that name. Its `args` are read into `Args`; if that
    /// is a struct, an argument that is not one of its fields is an error.
    #[must_use]
    pub fn register<Args: DeserializeOwned, S: Sampler>(
        mut self,
        name: impl Into<String>,
        build: impl Fn(Args) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        let factory = move |args: &Map<String, Value>| {
            if let Err(FieldNames(Some(known))) = Args::deserialize(FieldNames(None))
                && let Some(unknown) = args.keys().find(|key| !known.contains(&key.as_str()))
            {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(Error::config(format!("unknown argument `{unknown}`; known: {known}")));
            }
            let args = Args::deserialize(args).map_err(|cause| {
                let name = first_refused::<Args>(args).map(|name| format!("argument `{name}`"));
                let what = name.as_deref().unwrap_or("arguments");
                Error::config(format!("wrong {what}")).with_source(cause)
            })?;
            Ok(Box::new(build(args)?) as Box<dyn Sampler>)
        };
        self.factories.insert(name.into(), Box::new(factory));
        self
    }

    /// The sampler that `config` names.
    pub fn build(&self, config: &Config) -> Result<Box<dyn Sampler>> {
        let WithArgs { r#type: name, args } = match &config.0 {
            Value::String(name) => WithArgs { r#type: name.clone(), args: None },
            other => WithArgs::deserialize(other)
                .map_err(|cause| Error::config("wrong sampler configuration").with_source(cause))?,
        };
        let factory = self.factories.get(&name).ok_or_else(|| {
            let known: Vec<_> = self.factories.keys().map(String::as_str).collect();
            Error::config(format!("unknown sampler `{name}`; known: {}", known.join(", ")))
        })?;
        factory(&args.unwrap_or_default())
            .map_err(|error| error.context(format!("sampler `{name}`")))
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.factories.keys()).finish()
    }
}

/// The argument at which reading `args` stops early. serde's errors do not name it.
fn first_refused<Args: DeserializeOwned>(args: &Map<String, Value>) -> Option<&str> {
    let (mut entries, mut current) = (args.iter(), None);
    let watched = std::iter::from_fn(|| {
        current = entries.next().map(|(name, value)| (name.as_str(), value));
        current
    });
    Args::deserialize(de::value::MapDeserializer::new(watched)).err()?;
    current.map(|(name, _)| name)
}

/// A deserializer that reads nothing, and fails with the field names of the struct that asks.
#[derive(Debug)]
struct FieldNames(Option<&'static [&'static str]>);

impl<'de> de::Deserializer<'de> for FieldNames {
    type Error = Self;

    fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self> {
        Err(self)
    }

    fn deserialize_struct<V: de::Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Self> {
        Err(Self(Some(fields)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl fmt::Display for FieldNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl std::error::Error for FieldNames {}

impl de::Error for FieldNames {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }
}

//! The records workload: whole records, deserialized into owned values.

use batchline::list::{Codec, ListWriter};
use batchline::loader::Builder;
use batchline::{BoxError, Bytes, Loader, SerializedList, ShardedList, Shards};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::annotation::Annotation;
use super::driver::Bench;
use super::report::Report;

const GENERATED_RECORDS: u64 = 860_000;

#[derive(clap::Args)]
#[group(id = "records")]
pub struct Options {
    /// The codec of generated records; postcard also encodes PATH's anew, if they are COCO-like
    #[arg(long, default_value = "messagepack")]
    codec: CodecName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "lower")]
enum CodecName {
    MessagePack,
    Postcard,
}

pub fn run(bench: &Bench<'_>, options: &Options) -> Result<Report, BoxError> {
    let codec = match options.codec {
        CodecName::MessagePack => Codec::MessagePack,
        CodecName::Postcard => Codec::Postcard,
    };
    if bench.input.paths.is_empty() {
        let count = bench.args.samples.map_or(u64::MAX, u64::from).clamp(10_000, GENERATED_RECORDS);
        let records = (0..count).map(|id| Ok(Annotation::generate(id)));
        return stream(bench, bench.node.blocking_share(move || encode(records, codec))?);
    }
    if bench.args.stream {
        let shards = Shards::<crate::source::Value>::new(bench.input.import())?;
        return measure(bench, Loader::from_shards(shards));
    }
    let list = bench.input.records(bench.node)?;
    let annotations = list.cast::<Annotation>();
    // Real COCO files mix polygons with other masks, which only the general form can hold.
    let is_coco_like = (0..list.len().min(1000)).all(|index| annotations.get(index).is_ok());
    match (list.codec(), is_coco_like) {
        (Codec::MessagePack, true) if codec == Codec::Postcard => {
            stream(bench, bench.node.blocking_share(move || encode(annotations.iter(), codec))?)
        }
        (Codec::Raw, _) => stream(bench, list.cast::<Bytes>()),
        (_, true) => stream(bench, annotations),
        (Codec::MessagePack, false) if codec == Codec::MessagePack => {
            stream(bench, list.cast::<crate::source::Value>())
        }
        _ => Err("postcard needs a known record type, and these records are not COCO-like".into()),
    }
}

fn encode(
    mut records: impl Iterator<Item = batchline::Result<Annotation>>,
    codec: Codec,
) -> batchline::Result<SerializedList<Annotation>> {
    let mut writer = ListWriter::in_memory(codec)?;
    records.try_for_each(|record| writer.push(&record?))?;
    writer.finish()
}

fn stream<T>(bench: &Bench<'_>, list: impl Into<ShardedList<T>>) -> Result<Report, BoxError>
where
    T: Serialize + DeserializeOwned + Send + 'static,
{
    measure(bench, Loader::builder(bench.args.reading(list)))
}

fn measure<T: Serialize + Send + 'static>(
    bench: &Bench<'_>,
    builder: Builder<T>,
) -> Result<Report, BoxError> {
    bench.stream(builder, 256, |records, checksum| {
        let mut bytes = Vec::new();
        Codec::MessagePack.encode(records, &mut bytes)?;
        checksum.update(&bytes);
        Ok(())
    })
}

//! The flags for the cache through which URLs are read.

use batchline::Storage;

#[derive(clap::Args)]
#[command(next_help_heading = "URLs")]
pub struct Cache {
    /// The cache's folder [default: BATCHLINE_CACHE_DIR, or ~/.cache/batchline]
    #[arg(long, value_name = "DIR")]
    cache: Option<String>,
    /// The cache's size, such as 200G [default: BATCHLINE_CACHE_SIZE, or 16G]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    cache_size: Option<u64>,
}

impl Cache {
    pub fn storage(&self) -> Storage {
        let size = self.cache_size.map(|bytes| ("BATCHLINE_CACHE_SIZE", bytes.to_string()));
        let given = self
            .cache
            .clone()
            .map(|folder| ("BATCHLINE_CACHE_DIR", folder))
            .into_iter()
            .chain(size);
        given.fold(Storage::new(), |storage, (name, value)| storage.variable(name, value))
    }
}

/// A number of bytes, with K, M, G or T for powers of 1024.
pub fn size(text: &str) -> Result<u64, String> {
    let upper = text.to_uppercase();
    let number = upper.strip_suffix("IB").or(upper.strip_suffix('B')).unwrap_or(&upper);
    let scaled = "KMGT".chars().zip(1..).find_map(|(unit, power)| {
        number.strip_suffix(unit).map(|digits| (digits, 1u64 << (10 * power)))
    });
    let (digits, unit) = scaled.unwrap_or((number, 1));
    let bytes = digits.trim().parse::<u64>().ok().and_then(|count| count.checked_mul(unit));
    bytes.ok_or_else(|| "give a whole number of bytes, or of K, M, G or T".to_owned())
}

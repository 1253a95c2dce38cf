//! Batches as candle's and burn's own types.

#[cfg(feature = "burn")]
mod burn;
#[cfg(feature = "candle")]
mod candle;
#[cfg(feature = "candle-cuda")]
mod candle_cuda;

#[cfg(feature = "burn")]
pub use burn::BurnLoader;
#[cfg(feature = "candle")]
pub use candle::Candle;

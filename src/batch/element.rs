//! The numbers that arrays hold.

use std::fmt;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

mod sealed {
    pub trait Sealed: bytemuck::Pod {}

    pub trait Round: Sized {
        /// Rounds to the nearest value, ties to even. The slices are equally long.
        fn round_all(floats: &[f32], out: &mut [Self]);
    }
}

/// A number that an [`Array`](super::Array) can hold.
pub trait Element: sealed::Sealed + Copy + Default + PartialEq + fmt::Debug + Send + Sync {
    /// This type as a value.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($variant:ident $type:ty),*) => {
        /// The element type of an array, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl DType {
            /// The size of one element in bytes.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$type>(),)*
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}
            impl Element for $type {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

elements!(
    U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64,
    F16 f16, BF16 bf16
);

/// A type that normalized pixels can have: `f32`, or [`bf16`] or [`f16`](struct@f16), which hold
/// the `f32` rounded to nearest, ties to even.
pub trait FloatElement: Element + sealed::Round {}

impl FloatElement for f32 {}
impl FloatElement for f16 {}
impl FloatElement for bf16 {}

impl sealed::Round for f32 {
    #[inline]
    fn round_all(floats: &[f32], out: &mut [Self]) {
        out.copy_from_slice(floats);
    }
}

impl sealed::Round for f16 {
    #[inline]
    fn round_all(floats: &[f32], out: &mut [Self]) {
        out.convert_from_f32_slice(floats);
    }
}

impl sealed::Round for bf16 {
    #[inline]
    fn round_all(floats: &[f32], out: &mut [Self]) {
        out.convert_from_f32_slice(floats);
    }
}

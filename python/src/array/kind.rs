//! The type of an array's elements.

use std::fmt;

use batchline::batch::DType;

/// DLPack's `DLDataType`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Kind {
    code: u8,
    bits: u8,
    lanes: u16,
}

const CODES: [&str; 7] = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];

impl Kind {
    pub const BOOL: Self = Self::new(6, 8);
    pub const U8: Self = Self::of(DType::U8);
    pub const I64: Self = Self::of(DType::I64);
    pub const F64: Self = Self::of(DType::F64);

    const fn new(code: u8, bits: u8) -> Self {
        Self { code, bits, lanes: 1 }
    }

    pub const fn of(dtype: DType) -> Self {
        match dtype {
            DType::I8 => Self::new(0, 8),
            DType::I16 => Self::new(0, 16),
            DType::I32 => Self::new(0, 32),
            DType::I64 => Self::new(0, 64),
            DType::U8 => Self::new(1, 8),
            DType::U16 => Self::new(1, 16),
            DType::U32 => Self::new(1, 32),
            DType::U64 => Self::new(1, 64),
            DType::F16 => Self::new(2, 16),
            DType::F32 => Self::new(2, 32),
            DType::F64 => Self::new(2, 64),
            DType::BF16 => Self::new(4, 16),
            // No consumer takes this, so a type that is missing above cannot be misread.
            _ => Self::new(3, 0),
        }
    }

    /// The bytes of an element, unless it does not fill whole ones.
    pub fn size(self) -> Option<usize> {
        (self.lanes == 1 && self.bits.is_multiple_of(8)).then_some(usize::from(self.bits / 8))
    }
}

/// NumPy's name.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match CODES.get(usize::from(self.code)) {
            _ if *self == Self::BOOL => f.write_str("bool"),
            Some(name) => write!(f, "{name}{}", self.bits),
            None => write!(f, "DLPack's type {} of {} bits", self.code, self.bits),
        }
    }
}

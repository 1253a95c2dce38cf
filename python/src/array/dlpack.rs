//! DLPack's capsules, in both directions.

#![allow(unsafe_code, reason = "DLPack is a C interface")]

use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use super::kind::Kind;

/// A type of device, and its number.
pub type Device = (i32, i32);

/// Pinned memory too is given as this, since PyTorch refuses DLPack's own type for it.
pub const CPU: Device = (1, 0);
pub const CUDA: i32 = 2;
const PINNED: i32 = 3;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct DLTensor {
    data: *mut u8,
    device: [i32; 2],
    ndim: i32,
    dtype: Kind,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, which is all that JAX takes.
#[repr(C)]
struct Unversioned {
    tensor: DLTensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// `DLManagedTensorVersioned`, without which NumPy makes an array read-only.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: DLTensor,
}

trait Managed {
    const NAME: &CStr;
}

impl Managed for Unversioned {
    const NAME: &CStr = c"dltensor";
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
}

/// What a consumer is given a pointer to, which starts with what it expects.
#[repr(C)]
struct Exported<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    _owner: Box<dyn Send>,
}

/// Consumers call it on any thread, without the GIL, even after Python has exited.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: it is the start of the box from `capsule`, and is deleted once.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) });
}

/// A consumer renames the capsule, and the deleting is then up to it.
unsafe extern "C" fn delete_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which under this name still owns its pointer.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

/// A row-major array that `owner` keeps valid.
pub struct Export<'a> {
    pub address: u64,
    pub device: Device,
    pub kind: Kind,
    pub shape: &'a [usize],
    pub is_copied: bool,
    pub owner: Box<dyn Send>,
}

impl Export<'_> {
    pub fn into_capsule(self, py: Python<'_>, is_versioned: bool) -> PyResult<Bound<'_, PyAny>> {
        let (context, flags) = (ptr::null_mut(), if self.is_copied { IS_COPIED } else { 0 });
        match is_versioned {
            true => self.capsule(py, |tensor| Versioned {
                version: [1, 0],
                context,
                deleter: delete,
                flags,
                tensor,
            }),
            false => self.capsule(py, |tensor| Unversioned { tensor, context, deleter: delete }),
        }
    }

    fn capsule<M: Managed>(
        self,
        py: Python<'_>,
        manage: impl FnOnce(DLTensor) -> M,
    ) -> PyResult<Bound<'_, PyAny>> {
        let shape = Vec::from_iter(self.shape.iter().map(|&len| len as i64));
        let both = [&shape[..], &row_major(&shape)].concat();
        let managed = manage(DLTensor {
            data: ptr::with_exposed_provenance_mut(self.address as usize),
            device: self.device.into(),
            ndim: shape.len() as i32,
            dtype: self.kind,
            shape: both.as_ptr(),
            strides: both[shape.len()..].as_ptr(),
            byte_offset: 0,
        });
        let exported = Box::new(Exported { managed, _shape_and_strides: both, _owner: self.owner });
        let (pointer, name) = (Box::into_raw(exported).cast(), M::NAME.as_ptr());
        // SAFETY: the name is static, and the destructor is that of this pointer's type.
        unsafe {
            let capsule = ffi::PyCapsule_New(pointer, name, Some(delete_unless_taken::<M>));
            Bound::from_owned_ptr_or_err(py, capsule)
        }
    }
}

fn row_major(shape: &[i64]) -> Vec<i64> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect()
}

/// A row-major copy of the user's array or numbers.
#[derive(Clone)]
pub struct Dense {
    pub kind: Kind,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// Copies an array of NumPy, PyTorch, JAX or ours.
pub fn import(array: &Bound<'_, PyAny>) -> PyResult<Dense> {
    let py = array.py();
    // Older producers know no version, and NumPy gives a read-only array only with one.
    let capsule = array.call_method0("__dlpack__").or_else(|refusal| {
        let version = [("max_version", (1, 0))].into_py_dict(py)?;
        array.call_method("__dlpack__", (), Some(&version)).map_err(|_| refusal)
    })?;
    // SAFETY: a capsule of either name points to that struct, and keeps it until it is dropped.
    unsafe {
        let pointer = |name: &CStr| {
            let is_named = ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) == 1;
            is_named.then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        };
        match (pointer(Unversioned::NAME), pointer(Versioned::NAME)) {
            (Some(managed), _) => copy(&(*managed.cast::<Unversioned>()).tensor),
            (_, Some(managed)) => copy(&(*managed.cast::<Versioned>()).tensor),
            _ => Err(PyBufferError::new_err("`__dlpack__` gave no DLPack capsule")),
        }
    }
}

/// # Safety
/// `tensor` must describe live memory.
unsafe fn copy(tensor: &DLTensor) -> PyResult<Dense> {
    let (kind, axes) = (tensor.dtype, tensor.ndim as usize);
    if ![CPU.0, PINNED].contains(&tensor.device[0]) {
        return Err(PyBufferError::new_err("the array must be in the host's memory"));
    }
    let size = kind.size().ok_or_else(|| PyBufferError::new_err(format!("cannot copy {kind}")))?;
    // SAFETY: both have an entry for each axis, where they are given.
    let entries =
        |at: *const i64| (!at.is_null()).then(|| unsafe { slice::from_raw_parts(at, axes) });
    let shape = entries(tensor.shape).unwrap_or_default();
    let packed = row_major(shape);
    let strides = entries(tensor.strides).unwrap_or(&packed);
    // The innermost axes that lie as they should are copied in one piece.
    let outer =
        (0..axes).rposition(|axis| strides[axis] != packed[axis]).map_or(0, |axis| axis + 1);
    let [runs, run] = [&shape[..outer], &shape[outer..]].map(|it| it.iter().product::<i64>());
    let mut bytes = Vec::new();
    let too_large = |_| pyo3::exceptions::PyMemoryError::new_err("the array is too large to copy");
    bytes.try_reserve_exact(((runs * run) as usize).saturating_mul(size)).map_err(too_large)?;
    let (mut place, mut offset) = (vec![0; outer], 0);
    for _ in 0..if run == 0 { 0 } else { runs } {
        // SAFETY: the offset is that of an element, from which the run lies within the tensor.
        bytes.extend_from_slice(unsafe {
            let start = tensor.data.add(tensor.byte_offset as usize);
            slice::from_raw_parts(
                start.offset(offset as isize * size as isize),
                run as usize * size,
            )
        });
        for axis in (0..outer).rev() {
            (place[axis], offset) = (place[axis] + 1, offset + strides[axis]);
            if place[axis] < shape[axis] {
                break;
            }
            (place[axis], offset) = (0, offset - shape[axis] * strides[axis]);
        }
    }
    Ok(Dense { kind, shape: shape.iter().map(|&len| len as usize).collect(), bytes })
}

//! Files of named tensors.

use std::collections::BTreeMap;
use std::path::Path;
use std::ptr;

use crate::library::{c_string, checked, library, result_of, slice, string};
use crate::{Device, Result, Tensor, sys};

/// Afterwards `path` holds either the whole new file, or what it held before.
pub fn save(tensors: &BTreeMap<String, Tensor>, path: impl AsRef<Path>) -> Result<()> {
    let path = c_string(path.as_ref().as_os_str().as_encoded_bytes())?;
    let names = tensors.keys().map(c_string).collect::<Result<Vec<_>>>()?;
    let entries: Vec<_> = (names.iter().zip(tensors.values()))
        .map(|(name, tensor)| sys::anydnn_entry {
            name: name.as_ptr(),
            tensor: tensor.raw(),
            text: ptr::null(),
        })
        .collect();
    // SAFETY: the names and the tensors outlive the call.
    unsafe { checked!(anydnn_safetensors_save(path.as_ptr(), entries.as_ptr(), entries.len())) };
    Ok(())
}

/// A file's tensors, on `device`.
pub fn load(path: impl AsRef<Path>, device: Device) -> Result<BTreeMap<String, Tensor>> {
    let path = c_string(path.as_ref().as_os_str().as_encoded_bytes())?;
    // SAFETY: names are copied and tensors are retained before the list is released.
    unsafe {
        let entries: *const sys::anydnn_entries =
            result_of!(anydnn_safetensors_load(path.as_ptr(), device.0));
        let tensors = slice((*entries).items, (*entries).count)
            .iter()
            .filter(|entry| !entry.tensor.is_null())
            .map(|entry| Ok((string(entry.name), Tensor::retain(entry.tensor)?)))
            .collect();
        library()?.anydnn_entries_release(entries);
        tensors
    }
}

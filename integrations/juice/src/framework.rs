//! anydnn's devices, as Coaster sees them.

use std::any::Any;
use std::sync::Arc;

use coaster::binary::IBinary;
use coaster::device::{Error as DeviceError, IDevice, MemorySync};
use coaster::framework::{Error as FrameworkError, IFramework};
use coaster::frameworks::native::flatbox::FlatBox;
use coaster::hardware::{HardwareType, IHardware};

use crate::Memory;

/// A usable device. Its name is the one that [`Backend::on`](crate::Backend::on) takes.
#[derive(Clone, Debug)]
pub struct Hardware {
    id: isize,
    name: Option<String>,
    kind: Option<HardwareType>,
    compute_units: Option<isize>,
}

impl Hardware {
    fn new(id: isize, info: anydnn::DeviceInfo) -> Self {
        let kind = if info.is_gpu { HardwareType::GPU } else { HardwareType::CPU };
        Self { id, name: Some(info.id), kind: Some(kind), compute_units: None }
    }
}

impl IHardware for Hardware {
    fn id(&self) -> isize {
        self.id
    }

    fn name(&self) -> Option<String> {
        self.name.clone()
    }

    fn set_name(&mut self, name: Option<String>) -> Self {
        self.name = name;
        self.clone()
    }

    fn hardware_type(&self) -> Option<HardwareType> {
        self.kind
    }

    fn set_hardware_type(&mut self, kind: Option<HardwareType>) -> Self {
        self.kind = kind;
        self.clone()
    }

    fn compute_units(&self) -> Option<isize> {
        self.compute_units
    }

    fn set_compute_units(&mut self, count: Option<isize>) -> Self {
        self.compute_units = count;
        self.clone()
    }

    fn build(self) -> Self {
        self
    }
}

/// Lists the usable devices, the default one first.
#[derive(Clone, Debug)]
pub struct Framework {
    hardwares: Vec<Hardware>,
}

/// Coaster asks for a set of compiled kernels, which anydnn makes as it goes.
impl IBinary for Framework {}

impl IFramework for Framework {
    type H = Hardware;
    type D = Device;
    type B = Self;

    fn ID() -> &'static str {
        "ANYDNN"
    }

    /// With no hardware if the library is missing; `load_hardwares` says why.
    fn new() -> Self {
        Self { hardwares: Self::load_hardwares().unwrap_or_default() }
    }

    fn load_hardwares() -> Result<Vec<Hardware>, FrameworkError> {
        let mut devices = anydnn::devices().map_err(framework_error)?;
        devices.retain(|info| info.usable);
        devices.sort_by_key(|info| !info.is_default);
        Ok((0..).zip(devices).map(|(id, info)| Hardware::new(id, info)).collect())
    }

    fn hardwares(&self) -> &[Hardware] {
        &self.hardwares
    }

    fn binary(&self) -> &Self {
        self
    }

    /// Opens the first of `hardwares`.
    fn new_device(&self, hardwares: &[Hardware]) -> Result<Device, FrameworkError> {
        let name = hardwares.first().and_then(Hardware::name);
        let name = name.ok_or_else(|| framework_error("anydnn: no hardware was given"))?;
        anydnn::Device::open(&name).and_then(Device::new).map_err(framework_error)
    }
}

fn framework_error(error: impl ToString) -> FrameworkError {
    FrameworkError::Implementation(error.to_string())
}

#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) raw: anydnn::Device,
    /// Coaster clones the device twice for each new tensor.
    hardwares: Arc<Vec<Hardware>>,
}

impl Device {
    pub(crate) fn new(raw: anydnn::Device) -> anydnn::Result<Self> {
        Ok(Self { raw, hardwares: Arc::new(vec![Hardware::new(0, raw.info()?)]) })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Eq for Device {}

impl IDevice for Device {
    type H = Hardware;
    type M = Memory;

    fn id(&self) -> &isize {
        &self.hardwares[0].id
    }

    fn hardwares(&self) -> &Vec<Hardware> {
        &self.hardwares
    }

    fn alloc_memory(&self, bytes: usize) -> Result<Memory, DeviceError> {
        if bytes % size_of::<f32>() != 0 {
            log::error!("anydnn holds only tensors of f32, and {bytes} bytes cannot be one");
            return Err(DeviceError::MemoryAllocationError);
        }
        Ok(Memory::new(self.raw, bytes / size_of::<f32>()))
    }
}

impl MemorySync for Device {
    fn sync_in(&self, own: &mut dyn Any, _: &dyn Any, source: &dyn Any) -> Result<(), DeviceError> {
        match (own.downcast_mut::<Memory>(), source.downcast_ref::<FlatBox>()) {
            (Some(own), Some(host)) => logged(own.upload(host)),
            _ => Err(DeviceError::NoMemorySyncRoute),
        }
    }

    fn sync_out(
        &self,
        own: &dyn Any,
        _: &dyn Any,
        target: &mut dyn Any,
    ) -> Result<(), DeviceError> {
        let own = own.downcast_ref::<Memory>().ok_or(DeviceError::NoMemorySyncRoute)?;
        if let Some(host) = target.downcast_mut::<FlatBox>() {
            return logged(own.download(host));
        }
        let other = target.downcast_mut::<Memory>().ok_or(DeviceError::NoMemorySyncRoute)?;
        let moved = own.tensor().and_then(|tensor| tensor.transfer(other.device()));
        logged(moved.map(|tensor| other.set(tensor)))
    }
}

/// Coaster's error has no room for a message.
fn logged(result: anydnn::Result<()>) -> Result<(), DeviceError> {
    result.map_err(|error| {
        log::error!("{error}");
        match error.kind() {
            anydnn::ErrorKind::OutOfMemory => DeviceError::MemoryAllocationError,
            _ => DeviceError::MemorySyncError,
        }
    })
}

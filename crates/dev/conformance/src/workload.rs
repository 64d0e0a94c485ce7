//! Launches of kernels, described apart from any device.

use anyhow::Result;
use wavetank_device::{Buffer, Device, Launch, Module, Stats};
use wavetank_object::CodeObject;

/// Some kernels of one code object, and how to launch them.
pub struct Suite {
    pub object: CodeObject,
    pub launches: Vec<Workload>,
}

/// Says whether the last buffer holds what it must.
pub type Oracle = Box<dyn Fn(&[u8]) -> Result<()>>;

/// One launch.
pub struct Workload {
    pub kernel: String,
    /// What to call it in messages.
    pub label: String,
    pub grid: [u32; 3],
    pub block: u32,
    pub arguments: Vec<Argument>,
    /// Without one, every buffer must end as the original leaves it.
    pub oracle: Option<Oracle>,
}

/// A kernel's argument.
pub enum Argument {
    Value(Vec<u8>),
    /// A pointer to these bytes, with their name in messages.
    Buffer(&'static str, Vec<u8>),
}

impl Workload {
    /// Launches it on fresh buffers, and gives what they then hold.
    pub fn run(&self, device: &Device, module: &Module) -> Result<(Stats, Vec<Vec<u8>>)> {
        let (mut buffers, mut arguments) = (vec![], vec![]);
        for argument in &self.arguments {
            arguments.push(match argument {
                Argument::Value(bytes) => bytes.clone(),
                Argument::Buffer(name, bytes) => {
                    let buffer = buffers.push_mut(Buffer::new(device, bytes.len() as u64, name)?);
                    buffer.bytes_mut().copy_from_slice(bytes);
                    buffer.address().to_le_bytes().into()
                }
            });
        }
        let kernel = module.object().find_kernel(&self.kernel)?;
        let stats = module.launch(kernel, &Launch::new(self.grid, [self.block, 1, 1], arguments))?;
        Ok((stats, buffers.iter().map(Buffer::bytes).collect()))
    }
}

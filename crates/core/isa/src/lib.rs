//! AMD GPU targets, instruction tables, decoder and printer.
//!
//! [`decode`] turns bytes into an [`Instruction`], which looks the same on every generation: one canonical
//! [name](Instruction::name), [operands](Operand) by [role](Role), and [modifiers](Modifiers). Its `Display` is
//! `llvm-objdump`'s syntax.

mod behaviour;
mod buffer_format;
mod decode;
mod instruction;
mod modifiers;
mod opcode;
mod operand;
mod print;
mod processors;
mod shape;
mod target;

pub use behaviour::{Class, Counter, Property};
pub use buffer_format::{SRGB, component_widths, split_buffer_format, split_image_format};
pub use decode::image::ImageAddress;
pub use decode::{DecodeError, decode, decode_strictly};
pub use instruction::{Encoding, Instruction, LONGEST_INSTRUCTION};
pub use modifiers::{Cache, Dpp, DppControl, Image, Matrix, Modifiers, OutputModifier, Sdwa, SdwaSelect, SdwaUnused};
pub use opcode::{Opcode, OperationId};
pub use operand::{InlineFloat, Operand, Role, Special, Value, ValueType, sgpr};
pub use print::PrintContext;
pub use processors::Family;
pub use target::{Generation, Target, WaveSize};

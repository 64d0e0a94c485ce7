//! DWARF's location expressions, as LLVM writes them for AMD GPUs.
//!
//! Upstream LLVM knows nothing of lanes or address spaces: a vector register means the lane's part of it, and a frame
//! lies in scratch. AMD's compiler says both outright, with the operations of "DWARF Extensions For Heterogeneous
//! Debugging", in which the stack holds places as well as numbers.

use anyhow::{Context, Result, bail};
use gimli::{Expression, Operation, Reader as _};
use wavetank_ir::{FIRST_ACCUMULATOR, LDS_APERTURE, SCRATCH_APERTURE, scalar};

use super::index::{Entry, Index, Reader};
use super::types::Type;
use super::variables::Site;
use crate::wave::{Home, OPTIMISED_AWAY, Place, Register};

const LLVM_USER: u8 = 0xe9;
const DAMAGED: &str = "its debugging information is damaged";

#[derive(Clone)]
enum Item {
    Number(u64),
    /// The contents of a register, which nothing has been done to.
    Contents(Register, u64),
    /// From this byte on.
    Register(Register, u64),
    Place(Home),
    Pieces(Place),
}

/// Works out where one variable is.
pub struct Locator<'a> {
    site: Site<'a>,
    entry: Entry,
    ty: &'a Type,
    stack: Vec<Item>,
    pieces: Vec<(Home, u64)>,
    /// Whether this piece has named an address space in upstream's way, which reads nothing.
    has_space: bool,
    /// Whether it picks its lane out of a vector register.
    names_lane: bool,
}

/// The address of a static variable that upstream LLVM puts in an address space. For one in LDS it is never right.
pub fn address_in_a_space(unit: gimli::UnitRef<Reader>, expression: &Expression<Reader>) -> Option<u64> {
    let mut operations = expression.clone().operations(unit.encoding());
    match Vec::from_iter(std::iter::from_fn(|| operations.next().ok()?))[..] {
        [Operation::Address { address }, .., Operation::Deref { space: true, .. }] => Some(address),
        [Operation::AddressIndex { index }, .., Operation::Deref { space: true, .. }] => unit.address(index).ok(),
        _ => None,
    }
}

impl<'a> Locator<'a> {
    pub fn place(site: Site<'a>, entry: Entry, ty: &'a Type, expression: Expression<Reader>) -> Result<Place> {
        let (stack, pieces) = Default::default();
        let mut locator = Self { site, entry, ty, stack, pieces, has_space: false, names_lane: false };
        let (mut bytes, encoding) = (expression.0, site.index().unit(entry).encoding());
        while let Some(&first) = bytes.first() {
            if first == LLVM_USER {
                bytes.skip(1)?;
                locator.extension(&mut bytes)?;
            } else {
                locator.standard(Operation::parse(&mut bytes, encoding)?)?;
            }
        }
        if let Some(Item::Pieces(place)) = locator.stack.last() {
            return Ok(place.slice(0, ty.size));
        } else if locator.pieces.is_empty() {
            locator.end_piece(ty.size)?;
        }
        Ok(Place::of(locator.pieces).slice(0, ty.size))
    }

    fn pop(&mut self) -> Result<Item> {
        self.stack.pop().context(DAMAGED)
    }

    fn pop_number(&mut self) -> Result<u64> {
        match self.pop()? {
            Item::Number(number) | Item::Contents(_, number) => Ok(number),
            _ => bail!(DAMAGED),
        }
    }

    /// The place that the top of the stack stands for.
    fn pop_place(&mut self, size: u64) -> Result<Place> {
        let (site, is_indirect, names_lane) = (self.site, self.ty.is_aggregate() && size > 4, self.names_lane);
        let in_register = |register, offset: u64| {
            let (lane, offset) = match register {
                Register::Vector(_) if names_lane => (offset as usize / 4, offset % 4),
                _ => (site.lane, offset),
            };
            Place::whole(site.frame.home(site.view, register, lane), 4).slice(offset, size)
        };
        Ok(match self.stack.pop() {
            None => Place::whole(Home::Lost(OPTIMISED_AWAY.into()), size),
            Some(Item::Contents(register, _)) if self.has_space && !is_indirect => in_register(register, 0),
            Some(Item::Register(register, offset)) => in_register(register, offset),
            Some(Item::Number(address) | Item::Contents(_, address)) => {
                let flat = if address >> 32 == 0 { SCRATCH_APERTURE + address } else { address };
                Place::whole(Home::at(flat, site.lane), size)
            }
            Some(Item::Place(home)) => Place::whole(home, size),
            Some(Item::Pieces(place)) => place.slice(0, size),
        })
    }

    fn end_piece(&mut self, size: u64) -> Result<()> {
        let place = self.pop_place(size)?;
        self.pieces.extend(place.into_pieces());
        self.has_space = false;
        Ok(())
    }

    fn standard(&mut self, operation: Operation<Reader>) -> Result<()> {
        let (site, index) = (self.site, self.site.index());
        let item = match operation {
            Operation::Address { address } => Item::Number(site.view.code.base.wrapping_add(address)),
            Operation::AddressIndex { index: slot } => {
                Item::Number(site.view.code.base.wrapping_add(index.unit(self.entry).address(slot)?))
            }
            Operation::UnsignedConstant { value } => Item::Number(value),
            Operation::SignedConstant { value } => Item::Number(value as u64),
            Operation::Register { register } => Item::Register(numbered(register)?, 0),
            Operation::FrameOffset { offset } => Item::Number(site.frame_base()?.wrapping_add_signed(offset)),
            Operation::RegisterOffset { register, offset, .. } => match numbered(register)? {
                stack @ (Register::STACK_POINTER | Register::FRAME_POINTER) if site.has_stack_in(stack) => {
                    Item::Number(site.stack_address(stack)?.wrapping_add_signed(offset))
                }
                register if offset == 0 => Item::Contents(register, site.word(register)?.into()),
                register => Item::Number(u64::from(site.word(register)?).wrapping_add_signed(offset)),
            },
            Operation::Deref { space: true, .. } => {
                let (address, _space) = (self.pop()?, self.pop()?);
                self.has_space = true;
                address
            }
            Operation::Deref { size, .. } => {
                let bytes = self.pop_place(size.into())?.read(site.view)?;
                Item::Number(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
            }
            Operation::StackValue => Item::Place(Home::Fixed(self.pop_number()?.to_le_bytes().into())),
            Operation::ImplicitValue { data } => Item::Place(Home::Fixed(data.to_vec())),
            Operation::Piece { size_in_bits, bit_offset } if (size_in_bits | bit_offset.unwrap_or(0)) % 8 == 0 => {
                self.move_by(bit_offset.unwrap_or(0) / 8)?;
                return self.end_piece(size_in_bits / 8);
            }
            Operation::Convert { base_type } => self.convert(Index::beside(self.entry, base_type))?,
            Operation::Pick { index } => self.stack.iter().nth_back(index.into()).context(DAMAGED)?.clone(),
            Operation::Drop => return self.pop().map(drop),
            Operation::Nop => return Ok(()),
            Operation::Swap | Operation::Rot => {
                let first = self.stack.len().checked_sub(if operation == Operation::Swap { 2 } else { 3 });
                self.stack[first.context(DAMAGED)?..].rotate_right(1);
                return Ok(());
            }
            Operation::PlusConstant { value } => Item::Number(self.pop_number()?.wrapping_add(value)),
            Operation::Neg => Item::Number(self.pop_number()?.wrapping_neg()),
            Operation::Not => Item::Number(!self.pop_number()?),
            Operation::EntryValue { .. } | Operation::ImplicitPointer { .. } => bail!(OPTIMISED_AWAY),
            _ => {
                let (right, left) = (self.pop_number().unwrap_or(0), self.pop_number().unwrap_or(0));
                Item::Number(combine(&operation, left, right)?)
            }
        };
        self.stack.push(item);
        Ok(())
    }

    /// LLVM names these types by their width in bits, as in `DW_ATE_signed_32`.
    fn convert(&mut self, to: Entry) -> Result<Item> {
        let (index, from) = (self.site.index(), self.pop()?);
        let width = index.name(to).and_then(|name| name.rsplit('_').next()?.parse::<u32>().ok());
        let spare = 64 - width.unwrap_or(64).clamp(1, 64);
        let number = match from {
            // One bit in a scalar register is a mask of lanes.
            Item::Contents(Register::Scalar(first), _) if width == Some(1) => {
                let lane = self.site.lane;
                (self.site.word(Register::Scalar(first + lane as u16 / 32))? >> (lane % 32)).into()
            }
            Item::Number(number) | Item::Contents(_, number) => number,
            _ => bail!(DAMAGED),
        };
        let is_signed = index.number(to, gimli::DW_AT_encoding) == Some(gimli::DW_ATE_signed.0.into());
        Ok(Item::Number(if is_signed { ((number << spare) as i64 >> spare) as u64 } else { number << spare >> spare }))
    }

    fn move_by(&mut self, bytes: u64) -> Result<()> {
        match self.stack.last_mut().filter(|_| bytes != 0) {
            None => {}
            Some(Item::Number(offset) | Item::Register(_, offset)) => *offset = offset.wrapping_add(bytes),
            Some(Item::Place(home)) => *home = home.moved(bytes),
            Some(_) => bail!("its debugging information takes a part of something that has none"),
        }
        Ok(())
    }

    fn extension(&mut self, bytes: &mut Reader) -> Result<()> {
        const FORM_ASPACE_ADDRESS: u64 = 2;
        const PUSH_LANE: u64 = 3;
        const OFFSET: u64 = 4;
        const OFFSET_UCONST: u64 = 5;
        const UNDEFINED: u64 = 8;
        const PIECE_END: u64 = 10;
        let item = match bytes.read_uleb128()? {
            FORM_ASPACE_ADDRESS => {
                let (space, address) = (self.pop_number()?, self.pop_number()?);
                let in_segment = address.checked_sub(self.site.view.code.base).unwrap_or(address) % (1 << 32);
                let flat = match space {
                    0 | 1 => address,
                    3 => LDS_APERTURE + in_segment,
                    5 => SCRATCH_APERTURE + address % (1 << 32),
                    _ => bail!("it is in DWARF's address space {space}, which wavetank doesn't read"),
                };
                Item::Place(Home::at(flat, self.site.lane))
            }
            PUSH_LANE => {
                self.names_lane = true;
                Item::Number(self.site.lane as u64)
            }
            OFFSET => return self.pop_number().and_then(|bytes| self.move_by(bytes)),
            OFFSET_UCONST => return self.move_by(bytes.read_uleb128()?),
            UNDEFINED => Item::Place(Home::Lost(OPTIMISED_AWAY.into())),
            PIECE_END => Item::Pieces(Place::of(std::mem::take(&mut self.pieces))),
            other => bail!("its place is given by DW_OP_LLVM_user {other}, which wavetank doesn't read"),
        };
        self.stack.push(item);
        Ok(())
    }
}

fn combine(operation: &Operation<Reader>, left: u64, right: u64) -> Result<u64> {
    let (signed, shift) = (left as i64, right.min(64) as u32);
    Ok(match operation {
        Operation::Plus => left.wrapping_add(right),
        Operation::Minus => left.wrapping_sub(right),
        Operation::Mul => left.wrapping_mul(right),
        Operation::Div => signed.checked_div(right as i64).context(OPTIMISED_AWAY)? as u64,
        Operation::Mod => left.checked_rem(right).context(OPTIMISED_AWAY)?,
        Operation::And => left & right,
        Operation::Or => left | right,
        Operation::Xor => left ^ right,
        Operation::Shl => left.unbounded_shl(shift),
        Operation::Shr => left.unbounded_shr(shift),
        Operation::Shra => signed.unbounded_shr(shift) as u64,
        Operation::Eq => (left == right).into(),
        Operation::Ne => (left != right).into(),
        Operation::Lt => (signed < right as i64).into(),
        Operation::Le => (signed <= right as i64).into(),
        Operation::Gt => (signed > right as i64).into(),
        Operation::Ge => (signed >= right as i64).into(),
        _ => bail!("its place is given by {operation:?}, which wavetank doesn't read"),
    })
}

/// By "Register Identifier" in LLVM's `AMDGPUUsage`. Vector registers have a number for each wave size.
pub fn numbered(gimli::Register(number): gimli::Register) -> Result<Register> {
    Ok(match number {
        1 | 17 => Register::Scalar(scalar::EXEC),
        32..=95 => Register::Scalar(number - 32),
        512 | 768 => Register::Scalar(scalar::VCC),
        1088..=1129 => Register::Scalar(number - 1024),
        1536..=1791 | 2560..=2815 => Register::Vector(number % 256),
        2048..=2303 | 3072..=3327 => Register::Vector(FIRST_ACCUMULATOR + number % 256),
        3584..=4351 => Register::Vector(number - 3584 + 256),
        _ => bail!("it is in DWARF's register {number}, which wavetank doesn't know"),
    })
}

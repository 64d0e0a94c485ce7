//! Loads, stores and atomics.

use arrayvec::ArrayVec;

use super::Builder;
use crate::{Access, Address, Atomic, Op, Ordering, Scope, Shape, Space, Type, Value};

impl Address {
    /// The same address, `bytes` further on.
    pub fn displaced(self, bytes: i32) -> Address {
        Address { displacement: self.displacement.wrapping_add(bytes), ..self }
    }
}

impl Builder {
    /// `base + offset` in global memory, for the lanes in `mask`.
    pub fn global(&mut self, mask: Value, base: Value, offset: Value) -> Address {
        let (room, step, scope, ordering) = (self.u32(!0), self.u32(4), Scope::Wave, Ordering::Plain);
        Address { space: Space::Global, mask, base, offset, displacement: 0, room, step, scope, ordering }
    }

    /// `offset` in LDS or scratch, for the lanes in `mask`.
    pub fn segment(&mut self, space: Space, mask: Value, offset: Value) -> Address {
        let base = self.u64(0);
        Address { space, ..self.global(mask, base, offset) }
    }

    /// Loads `bytes` once for the wave, or in each lane, and gives the words.
    pub fn load(&mut self, shape: Shape, address: Address, bytes: u8) -> ArrayVec<Value, 16> {
        let access = access(address, bytes);
        if self.as_constant(address.mask) == Some(0) {
            return (0..access.words()).map(|_| self.u32(0)).collect();
        }
        let args = operands(address);
        // One load serves all lanes that are known to ask for the same bytes.
        let shared = address.space != Space::Scratch && self.as_constant(address.mask).is_some();
        let shape = if shared { self.widest_shape(&args) } else { shape };
        let words = self.push(Op::Load(access), &args, Type::Words(access.words() as u8), shape);
        (0..access.words() as u8).map(|word| self.apply(Op::Word(word), &[words])).collect()
    }

    /// Stores the first `bytes` of up to four words, once for the wave or in each lane.
    pub fn store(&mut self, shape: Shape, address: Address, bytes: u8, words: &[Value]) {
        if self.as_constant(address.mask) != Some(0) {
            let mut args = operands(address);
            args.push(self.apply(Op::Words, words));
            self.push(Op::Store(access(address, bytes)), &args, Type::Unit, shape);
        }
    }

    /// Updates a `B32` or `B64` in memory with one or two operands of that type, and gives its old value.
    pub fn atomic(&mut self, shape: Shape, address: Address, atomic: Atomic, data: &[Value]) -> Value {
        let ty = self.ty(data[0]);
        if self.as_constant(address.mask) == Some(0) {
            return self.constant(ty, 0);
        }
        let mut words = ArrayVec::<Value, 4>::new();
        for &value in data {
            match ty {
                Type::B64 => words.extend([self.low(value), self.high(value)]),
                _ => words.push(value),
            }
        }
        let mut args = operands(address);
        args.push(self.apply(Op::Words, &words));
        let access = access(address, (ty.bits() / 8) as u8);
        let old = self.push(Op::Atomic(access, atomic), &args, Type::Words(access.words() as u8), shape);
        let low = self.apply(Op::Word(0), &[old]);
        if ty == Type::B32 {
            return low;
        }
        let high = self.apply(Op::Word(1), &[old]);
        self.pack(low, high)
    }

    /// A fence against other workgroups and the host. The waves of one workgroup need none.
    pub fn fence(&mut self) {
        self.push(Op::Fence, &[], Type::Unit, Shape::Wave);
    }
}

fn access(address: Address, bytes: u8) -> Access {
    let Address { space, displacement, scope, ordering, .. } = address;
    Access { space, bytes, displacement, scope, ordering }
}

fn operands(address: Address) -> ArrayVec<Value, 6> {
    [address.mask, address.base, address.offset, address.room, address.step].into_iter().collect()
}

//! The forms that a value takes within a phase, and its home between phases.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use iced_x86::Code::*;
use wavetank_ir::{Op, Shape, Type, Value};

use super::Lowering;
use super::masks::Mask;
use crate::analysis::phases::is_loop;
use crate::host::{Form, Home, Mem, Step, Var, Width};
use crate::runtime::layout;

/// The forms that exist so far.
#[derive(Clone, Copy, Default)]
pub struct Forms {
    /// The phase that they belong to.
    phase: u32,
    /// Only for a wave-shaped value. A `Bool` is 0 or 1.
    pub general: Option<Var>,
    /// Vectors of the low and the high words. A `B32` has the same one twice.
    pub words: Option<[Var; 2]>,
    /// Vectors of 64-bit elements, in the order that unpacking the words gives: the first two of each four
    /// lanes, then the rest.
    pub doubles: Option<[Var; 2]>,
    pub mask: Option<Mask>,
}

/// Hands out working memory for values that outlive their phase.
#[derive(Default)]
pub struct Storage {
    scalar_bytes: usize,
    temporaries: usize,
    free: Vec<usize>,
    /// The temporaries in use, by their last phase.
    busy: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Storage {
    pub fn scalar(&mut self, bytes: usize) -> Mem {
        let start = self.scalar_bytes.next_multiple_of(bytes.next_power_of_two().min(64));
        self.scalar_bytes = start + bytes;
        layout::scalar_slot(start)
    }

    pub fn temporary(&mut self, last_phase: u32) -> Mem {
        let number = self.free.pop().unwrap_or_else(|| {
            self.temporaries += 1;
            self.temporaries - 1
        });
        self.busy.push(Reverse((last_phase, number)));
        layout::temporary(number)
    }

    /// Frees what no phase from `phase` on uses.
    pub fn reclaim(&mut self, phase: u32) {
        while let Some(&Reverse((last_phase, number))) = self.busy.peek()
            && last_phase < phase
        {
            self.busy.pop();
            self.free.push(number);
        }
    }

    pub fn fits(&self) -> bool {
        self.scalar_bytes <= layout::MOST_SCALAR_BYTES && self.temporaries <= layout::MOST_TEMPORARIES
    }
}

/// The width of the general register that holds a type.
pub fn general_width(ty: Type) -> Width {
    if ty == Type::B64 { Width::Quad } else { Width::Word }
}

impl Lowering<'_> {
    pub(super) fn forms(&mut self, value: Value) -> &mut Forms {
        let forms = &mut self.forms[value.index()];
        if forms.phase != self.phase {
            *forms = Forms { phase: self.phase, ..Forms::default() };
        }
        forms
    }

    pub(super) fn define_words(&mut self, value: Value, words: Var) {
        self.forms(value).words = Some([words; 2]);
    }

    /// Where a value from an earlier phase, or a `Read`, is.
    pub(super) fn home(&self, value: Value) -> [Mem; 2] {
        self.homes[value.index()].expect("a value from another phase has a home")
    }

    pub(super) fn set_scalar_home(&mut self, value: Value, home: Mem) {
        self.homes[value.index()] = Some([home, home.plus(4)]);
    }

    /// A wave-shaped value in a general register.
    pub(super) fn general(&mut self, value: Value) -> Var {
        let (node, forms) = (self.node(value), *self.forms(value));
        let width = general_width(node.ty);
        let var = match (node.op, forms.general) {
            (_, Some(var)) => var,
            (Op::Const(bits), _) => self.program.var(width, Home::Number(bits)),
            _ if self.homes[value.index()].is_some() => self.program.var(width, Home::Memory(self.home(value)[0])),
            // Vector instructions have computed it.
            _ => match node.ty {
                Type::Bool => {
                    let mask = self.mask(value);
                    let (words, one) = (self.mask_words(mask), self.splat(1));
                    let bit = self.and(words, one);
                    self.first_element(Width::Word, bit)
                }
                Type::B64 => {
                    let [first, _] = self.doubles(value);
                    self.first_element(width, first)
                }
                _ => {
                    let words = self.words(value);
                    self.first_element(width, words)
                }
            },
        };
        *self.forms(value).general.insert(var)
    }

    pub(super) fn first_element(&mut self, width: Width, vector: Var) -> Var {
        let code = if width == Width::Quad { VEX_Vmovq_rm64_xmm } else { VEX_Vmovd_rm32_xmm };
        self.program.compute(width, code, Form::Registers, &[vector.seen_as(Width::Half)], None)
    }

    /// A vector of copies of a general register.
    fn broadcast(&mut self, general: Var) -> Var {
        let (insert, repeat) = match general.width {
            Width::Quad => (VEX_Vmovq_xmm_rm64, VEX_Vpbroadcastq_ymm_xmmm64),
            _ => (VEX_Vmovd_xmm_rm32, VEX_Vpbroadcastd_ymm_xmmm32),
        };
        let first = self.program.compute(Width::Half, insert, Form::Plain, &[general], None);
        self.unary(repeat, first)
    }

    /// A `B32`, or a wave-shaped `Bool`, as a vector.
    pub(super) fn words(&mut self, value: Value) -> Var {
        self.halves(value)[0]
    }

    /// Vectors of a value's low and high words.
    pub(super) fn halves(&mut self, value: Value) -> [Var; 2] {
        let (node, forms) = (self.node(value), *self.forms(value));
        let wide = node.ty == Type::B64;
        let halves = match (node.op, forms.words, forms.doubles) {
            (_, Some(halves), _) => halves,
            (Op::Const(bits), ..) if wide => [self.splat(bits as u32), self.splat((bits >> 32) as u32)],
            (Op::Const(bits), ..) => [self.splat(bits as u32); 2],
            (Op::Table(number), ..) => [self.table(&self.tables[number as usize]); 2],
            (_, _, Some(doubles)) => self.split(doubles),
            // A scalar phase may overwrite a home, but no loop overwrites a scalar's.
            _ if is_loop(self.phase) => {
                let home = if node.shape == Shape::Lane { Home::Memory } else { Home::EachWord };
                let [low, high] = self.home(value);
                let low = self.program.var(Width::Vector, home(low));
                [low, if wide { self.program.var(Width::Vector, home(high)) } else { low }]
            }
            _ => {
                let general = self.general(value);
                let vector = self.broadcast(general);
                if wide { self.split([vector; 2]) } else { [vector; 2] }
            }
        };
        *self.forms(value).words.insert(halves)
    }

    /// A `B64` as vectors of 64-bit elements.
    pub(super) fn doubles(&mut self, value: Value) -> [Var; 2] {
        let (node, forms) = (self.node(value), *self.forms(value));
        let doubles = match (node.op, forms.doubles) {
            (_, Some(doubles)) => doubles,
            (Op::Const(bits), _) => [self.splat_quad(bits); 2],
            _ if node.shape == Shape::Lane || forms.words.is_some() => {
                let [low, high] = self.halves(value);
                self.interleave(low, high)
            }
            _ if is_loop(self.phase) => [self.program.var(Width::Vector, Home::EachQuad(self.home(value)[0])); 2],
            _ => {
                let general = self.general(value);
                [self.broadcast(general); 2]
            }
        };
        *self.forms(value).doubles.insert(doubles)
    }

    /// A `Bool` as a vector.
    pub(super) fn mask(&mut self, value: Value) -> Mask {
        let node = self.node(value);
        let mask = match (node.op, self.forms(value).mask) {
            (_, Some(mask)) => mask,
            (Op::Const(truth), _) => {
                let words = self.splat((truth as u32).wrapping_neg());
                self.mask_at(self.program.home(words))
            }
            (Op::Table(_), _) => {
                let words = self.words(value);
                self.mask_of_words(words)
            }
            _ if node.shape == Shape::Lane => self.mask_at(Home::Memory(self.home(value)[0])),
            _ => {
                let (bit, one) = (self.words(value), self.splat(1));
                self.equal(bit, one)
            }
        };
        *self.forms(value).mask.insert(mask)
    }

    pub(super) fn store(&mut self, to: Mem, source: Var) {
        self.program.steps.push(Step::Store { to, source, displaced: [None; 2] });
    }

    /// Gives a value that was just computed a home, if later phases use it.
    pub(super) fn store_for_later(&mut self, value: Value) {
        let (node, placement) = (self.node(value), self.schedule.nodes[value.index()]);
        if !placement.stored {
            return;
        }
        if node.shape == Shape::Wave {
            let general = self.general(value);
            let home = match placement.kept_in {
                Some(reg) => return self.set_scalar_home(value, layout::guest_register(reg, self.lanes)),
                None => self.storage.scalar(if node.ty == Type::B64 { 8 } else { 4 }),
            };
            self.store(home, general);
            return self.set_scalar_home(value, home);
        }
        let halves = if node.ty == Type::Bool {
            let mask = self.mask(value);
            [self.upright(mask); 2]
        } else {
            self.halves(value)
        };
        let mut homes = [placement.kept_in.map(|reg| layout::guest_register(reg, self.lanes)); 2];
        if placement.kept_in.is_none() {
            for (home, half) in homes.iter_mut().zip(halves).take(1 + usize::from(node.ty == Type::B64)) {
                let temporary = match placement.is_shared {
                    true => self.storage.scalar(4 * self.set.lanes()),
                    false => self.storage.temporary(placement.last_use),
                };
                self.store(*home.insert(temporary), half);
            }
        }
        self.homes[value.index()] = homes[0].map(|low| [low, homes[1].unwrap_or(low)]);
    }
}

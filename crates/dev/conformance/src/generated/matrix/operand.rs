//! Registers full of random elements, whose products and sums are exact in any order.

use std::fmt::Write;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::table::{Layout, Position};

/// A format's width.
pub fn bits_of(format: &str) -> usize {
    match *format.as_bytes() {
        [b'e', b'5', b'm', b'3'] | [b'e', b'8', b'm', b'0'] => 8,
        [b'e', exponent, b'm', fraction, ..] => usize::from(1 + (exponent - b'0') + (fraction - b'0')),
        _ => format.trim_start_matches(char::is_alphabetic).parse().expect("a format"),
    }
}

/// The bits of a value that the format holds exactly.
pub fn encode(format: &str, value: f64) -> u64 {
    match *format.as_bytes() {
        [b'i' | b'u', ..] => value as i64 as u64 & !0 >> (64 - bits_of(format)),
        [b'f', b'6', b'4'] => value.to_bits(),
        [b'f', b'1', b'6'] => f16::from_f64(value).to_bits().into(),
        [b'b', ..] => bf16::from_f64(value).to_bits().into(),
        [b'e', exponent_bits, b'm', fraction_bits, ..] if value != 0.0 => {
            let (exponent_bits, fraction_bits) = (i32::from(exponent_bits - b'0'), i32::from(fraction_bits - b'0'));
            let bias = (1 << (exponent_bits - 1)) - 1 + i32::from(format.ends_with("fnuz"));
            // A normal number's leading one adds the last 1 to its exponent field.
            let exponent = (value.abs().log2().floor() as i32).max(1 - bias);
            let significand = (value.abs() * 2f64.powi(fraction_bits - exponent)) as u64;
            let sign = u64::from(value < 0.0) << (exponent_bits + fraction_bits);
            sign | ((((exponent + bias - 1) as u64) << fraction_bits) + significand)
        }
        _ => (value as f32).to_bits().into(),
    }
}

#[derive(Clone)]
pub struct Operand {
    pub layout: Layout,
    format: &'static str,
    /// By lane, then item.
    items: Vec<Vec<f64>>,
}

impl Operand {
    /// Every item is drawn from `choices`, also those that hold no element. A choice may be several items long.
    pub fn new(
        random: &mut SmallRng,
        layout: &Layout,
        format: &'static str,
        lanes: usize,
        choices: &[Vec<f64>],
    ) -> Self {
        let count = layout.registers(bits_of(format)) * 32 / bits_of(format) / choices[0].len();
        let mut lane = |_| (0..count).flat_map(|_| choices.choose(random).expect("a choice")).copied().collect();
        Operand { layout: layout.clone(), format, items: (0..lanes).map(&mut lane).collect() }
    }

    /// Copies the first 16 lanes to the others.
    pub fn replicate(&mut self) {
        for lane in 16..self.items.len() {
            self.items[lane] = self.items[lane % 16].clone();
        }
    }

    pub fn get(&self, index: [usize; 3]) -> f64 {
        let (lane, item) = self.item(index);
        self.items[lane][item]
    }

    pub fn set(&mut self, index: [usize; 3], value: f64) {
        let (lane, item) = self.item(index);
        self.items[lane][item] = value;
    }

    fn item(&self, index: [usize; 3]) -> Position {
        let (lane, bit) = self.layout.position(index);
        (lane, bit / bits_of(self.format))
    }

    pub fn registers(&self) -> usize {
        self.layout.registers(bits_of(self.format))
    }

    /// How assembly names it, when it starts at register `first` of a file.
    pub fn name(&self, file: char, first: usize) -> String {
        match self.registers() {
            1 => format!("{file}{first}"),
            count => format!("{file}[{first}:{}]", first + count - 1),
        }
    }

    /// The cells of a case that give its registers these values.
    pub fn cells(&self, file: char, first: usize) -> String {
        let width = bits_of(self.format);
        let mut registers = vec![vec![0u32; self.items.len()]; self.registers() + 1];
        for (lane, items) in self.items.iter().enumerate() {
            for (item, &value) in items.iter().enumerate() {
                let (register, shifted) = (item * width / 32, encode(self.format, value) << (item * width % 32));
                registers[register][lane] |= shifted as u32;
                registers[register + 1][lane] |= (shifted >> 32) as u32;
            }
        }
        let mut cells = String::new();
        for (number, words) in (first..).zip(&registers[..self.registers()]) {
            _ = write!(cells, " {file}{number}*={}", format!("{words:?}").replace(' ', ""));
        }
        cells
    }
}

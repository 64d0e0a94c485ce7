//! The builder's simplifications against plain evaluation. Both engines run what the builder made, so their
//! agreement would not show a wrong rule.

use std::sync::{Arc, Mutex};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wavetank_interp::Interpreter;
use wavetank_ir::eval::evaluate;
use wavetank_ir::*;
use wavetank_machine::{Backend, Mapping, Memory, Outcome, Reach, Wave};

const INPUTS: u16 = 4;

/// A value, and what it must be in each lane.
#[derive(Clone)]
struct Known {
    value: Value,
    lanes: Vec<u64>,
}

struct Maker {
    b: Builder,
    random: SmallRng,
    pool: Vec<Known>,
}

impl Maker {
    fn pick(&mut self, ty: Type, widest: Shape) -> Known {
        let fits = |known: &&Known| self.b.ty(known.value) == ty && self.b.shape(known.value) <= widest;
        let recent: Vec<&Known> = self.pool.iter().rev().filter(fits).take(self.random.random_range(1..8)).collect();
        if let Some(&known) = recent.choose(&mut self.random).filter(|_| self.random.random_bool(0.65)) {
            return known.clone();
        }
        let power = 1u64 << self.random.random_range(0..ty.bits());
        let bits = [0, 1, 16, 32, 0xff, 0xffff, !0, power, power - 1, !(power - 1)].choose(&mut self.random).unwrap()
            & ty.ones();
        Known { value: self.b.constant(ty, bits), lanes: vec![bits; self.b.lanes()] }
    }

    fn step(&mut self) {
        use Op::*;
        use Type::*;
        let sign = *[Sign::Signed, Sign::Unsigned].choose(&mut self.random).unwrap();
        let (number, any) =
            (*[B32, B32, B64].choose(&mut self.random).unwrap(), *[Bool, B32, B64].choose(&mut self.random).unwrap());
        let kinds: [(&[Op], &[Type]); 10] = [
            (&[Add, Sub, Mul, Min(sign), Max(sign), Equal, Less(sign)], &[number, number]),
            (&[And, And, Or, Xor], &[any, any]),
            (&[And, Or], &[any, any]),
            (&[Shl, Shr(sign)], &[number, B32]),
            (&[MulHigh(sign), Pack, ReadLane, Shuffle], &[B32, B32]),
            (&[Low, High, FloatNeg, FloatAbs, Not], &[B64]),
            (&[PopCount, LeadingZeros, Not], &[B32]),
            (&[Select], &[Bool, any, any]),
            (&[Ballot, Not], &[Bool]),
            (&[Mask], &[self.b.ballot_type()]),
        ];
        let (ops, types) = kinds.choose(&mut self.random).unwrap();
        let op = *ops.choose(&mut self.random).unwrap();
        let widest =
            |position| if matches!((op, position), (Mask, 0) | (ReadLane, 1)) { Shape::Wave } else { Shape::Lane };
        let args: Vec<Known> =
            types.iter().enumerate().map(|(position, &ty)| self.pick(ty, widest(position))).collect();
        let (count, arg) =
            (self.b.lanes(), |position: usize, lane: usize| args.get(position).map_or(0, |arg| arg.lanes[lane]));
        let lanes = (0..count).map(|lane| match op {
            Ballot => (0..count).map(|lane| arg(0, lane) << lane).sum(),
            Mask => arg(0, 0) >> lane & 1,
            ReadLane | Shuffle => arg(0, arg(1, lane) as usize % count),
            _ => evaluate(op, types[0], std::array::from_fn(|position| arg(position, lane))),
        });
        let value = self.b.apply(op, &args.iter().map(|arg| arg.value).collect::<Vec<_>>());
        self.pool.push(Known { value, lanes: lanes.collect() });
    }
}

/// Hands out the block that a test has just built.
#[derive(Default)]
struct Prepared(Mutex<Option<Block>>);

impl Frontend for Prepared {
    fn lift(&self, _: &[u8], _: Builder) -> Block {
        self.0.lock().unwrap().take().expect("one block a test")
    }
}

#[test]
#[allow(unsafe_code, reason = "the test provides guest memory")]
fn folding_keeps_every_value() {
    static CODE: [u8; 4] = [0; 4];
    let (memory, pc, mut wave) = (Memory::default(), CODE.as_ptr() as u64, Wave::default());
    // SAFETY: the bytes are static, and mapped read-only.
    unsafe { memory.map(Mapping { range: pc..pc + 4, writable: false, label: String::new() }) };
    for seed in 0..6000 {
        wave.location = Location::entry(pc, 32 << (seed % 2), 0);
        let mut maker = Maker { b: Builder::new(wave.location), random: SmallRng::seed_from_u64(seed), pool: vec![] };
        maker.pool.push(Known { value: maker.b.lane_id(), lanes: (0..wave.lanes() as u64).collect() });
        let mut inputs = vec![];
        for number in 0..INPUTS {
            let mut word = || maker.random.random::<u32>() >> (maker.random.random_range(0..3) * 15);
            wave.vector_mut(number.into()).fill_with(&mut word);
            wave.scalars[usize::from(number)] = word();
            let (vector, scalar) = (maker.b.read(Reg::Vector(number)), maker.b.read(Reg::Scalar(number)));
            inputs.push(Known {
                value: vector,
                lanes: wave.vector(number.into()).iter().map(|&word| word.into()).collect(),
            });
            inputs.push(Known { value: scalar, lanes: vec![wave.scalars[usize::from(number)].into(); wave.lanes()] });
        }
        for step in 0..60 {
            // Fresh inputs keep the values from all becoming constants.
            maker.pool.extend(inputs.choose(&mut maker.random).filter(|_| step % 3 == 0).cloned());
            maker.step();
        }
        let Maker { mut b, pool, .. } = maker;
        for (register, known) in (INPUTS..).step_by(2).zip(&pool) {
            let value = if b.ty(known.value) == Type::Bool { b.bool_to_word(known.value) } else { known.value };
            let halves = if b.ty(value) == Type::B64 { [b.low(value), b.high(value)] } else { [value, b.u32(0)] };
            (register..).zip(halves).for_each(|(register, half)| b.write(Reg::Vector(register), half));
        }
        let block = b.finish(Exit::End);
        let mut runner = Interpreter::new(Arc::new(Prepared(Some(block.clone()).into()))).runner();
        assert_eq!(runner.run(&mut wave, &mut Reach::plain(&mut [], &memory.pin()), &mut 1), Outcome::Ended);
        for (register, known) in (usize::from(INPUTS)..).step_by(2).zip(&pool) {
            let halves = wave.vector(register).iter().zip(wave.vector(register + 1));
            let got: Vec<u64> = halves.map(|(&low, &high)| u64::from(low) | u64::from(high) << 32).collect();
            assert_eq!(got, known.lanes, "seed {seed}, v{register} of\n{block}");
        }
    }
}

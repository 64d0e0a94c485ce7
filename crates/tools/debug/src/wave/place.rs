//! Where a value's bytes are: in memory, in registers, nowhere, or some of each.

use anyhow::{Result, bail, ensure};
use wavetank_device::Running;
use wavetank_ir::{LDS_APERTURE, SCRATCH_APERTURE, scalar};
use wavetank_machine::Wave;

use super::{Space, View};

const LARGEST_READ: u64 = 1 << 20;
pub const OPTIMISED_AWAY: &str = "optimised away";

/// Where a piece starts.
#[derive(Clone)]
pub enum Home {
    Memory(Space, u64),
    /// At a byte of the scalar file.
    Scalars(usize),
    /// At a byte of the vector file.
    Vectors(usize),
    Pc,
    /// It is only a value. Zeros follow.
    Fixed(Vec<u8>),
    /// With the reason.
    Lost(String),
}

/// Pieces in order, with their sizes.
#[derive(Clone)]
pub struct Place(Vec<(Home, u64)>);

/// Bytes that are to be written.
pub struct Change(Home, Vec<u8>);

impl Home {
    /// What a flat address means to a lane. On gfx1250, one in scratch has the lane in its top bits.
    pub fn at(address: u64, lane: usize) -> Self {
        match (address & 0xf_ffff_0000_0000, address % (1 << 32)) {
            (LDS_APERTURE, offset) => Self::Memory(Space::Lds, offset),
            (SCRATCH_APERTURE, offset) => Self::Memory(Space::Scratch(lane as u32), offset),
            _ => Self::Memory(Space::Global, address),
        }
    }

    pub fn vector(wave: &Wave, number: usize, lane: usize) -> Self {
        Self::Vectors(4 * (number * wave.lanes() + lane))
    }

    pub fn moved(&self, bytes: u64) -> Self {
        match self {
            Self::Memory(space, address) => Self::Memory(*space, address.wrapping_add(bytes)),
            Self::Scalars(start) => Self::Scalars(start.saturating_add(bytes as usize)),
            Self::Vectors(start) => Self::Vectors(start.saturating_add(bytes as usize)),
            Self::Fixed(all) => Self::Fixed(all.get(bytes as usize..).unwrap_or_default().into()),
            Self::Pc | Self::Lost(_) => self.clone(),
        }
    }

    fn read(&self, view: View, size: usize) -> Result<Vec<u8>> {
        let part = |words: &[u32], start: usize| {
            let byte = |at: usize| words.get(at / 4).map_or(0, |word| word.to_le_bytes()[at % 4]);
            (0..size).map(|offset| byte(start.saturating_add(offset))).collect()
        };
        let padded = |bytes: &[u8]| bytes.iter().copied().chain(std::iter::repeat(0)).take(size).collect();
        Ok(match self {
            Self::Memory(space, address) => space.read(view, *address, size as u64)?,
            Self::Scalars(start) => part(&view.wave.scalars, *start),
            Self::Vectors(start) => part(view.wave.vectors(), *start),
            Self::Pc => padded(&view.pc().to_le_bytes()),
            Self::Fixed(bytes) => padded(bytes),
            Self::Lost(reason) => bail!("{reason}"),
        })
    }
}

impl Place {
    pub fn whole(home: Home, size: u64) -> Self {
        Self(vec![(home, size)])
    }

    pub fn of(pieces: Vec<(Home, u64)>) -> Self {
        Self(pieces)
    }

    pub fn into_pieces(self) -> Vec<(Home, u64)> {
        self.0
    }

    pub fn size(&self) -> u64 {
        self.0.iter().fold(0, |sum, (_, size)| size.saturating_add(sum))
    }

    /// What lies beyond its end is lost.
    pub fn slice(&self, mut offset: u64, mut wanted: u64) -> Self {
        let mut pieces = Vec::new();
        for (home, size) in &self.0 {
            let taken = size.saturating_sub(offset).min(wanted);
            pieces.extend((taken != 0).then(|| (home.moved(offset), taken)));
            (offset, wanted) = (offset.saturating_sub(*size), wanted - taken);
        }
        pieces.extend((wanted != 0).then(|| (Home::Lost(OPTIMISED_AWAY.into()), wanted)));
        Self(pieces)
    }

    /// It has one if it is all in one stretch of memory.
    pub fn address(&self) -> Option<(Space, u64)> {
        if let [(Home::Memory(space, address), _)] = self.0[..] { Some((space, address)) } else { None }
    }

    /// Whether nothing is left of it.
    pub fn is_lost(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(home, _)| matches!(home, Home::Lost(_)))
    }

    pub fn read(&self, view: View) -> Result<Vec<u8>> {
        ensure!(self.size() <= LARGEST_READ, "it has more than {LARGEST_READ} bytes");
        let pieces: Result<Vec<_>> = self.0.iter().map(|(home, size)| home.read(view, *size as usize)).collect();
        Ok(pieces?.concat())
    }

    /// What would put the first of these bytes there.
    pub fn changes(&self, mut bytes: &[u8]) -> Result<Vec<Change>> {
        let change = |(home, size): &(Home, u64)| match home {
            Home::Fixed(_) => bail!("that is only a value here, and is kept nowhere that could be changed"),
            Home::Lost(reason) => bail!("{reason}"),
            _ => Ok(Change(home.clone(), bytes.split_off(..*size as usize).unwrap_or_default().into())),
        };
        self.0.iter().map(change).collect()
    }
}

impl Change {
    pub fn apply(&self, running: &Running, wave: &mut Wave, lds: &mut [u8]) -> Result<()> {
        let Self(home, bytes) = self;
        let put = |words: &mut [u32], start: usize| {
            for (at, &byte) in (start..4 * words.len()).zip(bytes) {
                words[at / 4] = words[at / 4] & !(0xff << (at % 4 * 8)) | u32::from(byte) << (at % 4 * 8);
            }
        };
        match *home {
            Home::Memory(space, address) => return space.write(running, (wave, lds), address, bytes),
            Home::Scalars(start) => put(&mut wave.scalars[..=scalar::SCC.into()], start),
            Home::Vectors(start) => put(wave.vectors_mut(), start),
            Home::Pc => wave.location.pc = bytes.iter().rev().fold(0, |pc, &byte| pc << 8 | u64::from(byte)),
            Home::Fixed(_) | Home::Lost(_) => unreachable!("`Place::changes` refuses them"),
        }
        wave.scalars[usize::from(scalar::SCC)] &= 1;
        Ok(())
    }
}

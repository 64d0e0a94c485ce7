//! The areas that the process has mapped, as Linux tells of them.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::pages::Access;

const MAPS: &str = "/proc/self/maps";

#[derive(Debug, PartialEq, Eq)]
pub struct Area {
    pub range: Range<u64>,
    pub access: Access,
    pub is_shared: bool,
    /// The path of its file, or a name such as `[heap]`.
    pub name: String,
}

impl Area {
    fn new(range: Range<u64>, [readable, writable, is_shared]: [bool; 3], name: &[u8]) -> Self {
        let access = match () {
            () if writable => Access::Write,
            () if readable => Access::Read,
            () => Access::None,
        };
        Self { range, access, is_shared, name: String::from_utf8_lossy(name).into_owned() }
    }
}

/// Those that overlap a range, whole and in order.
pub fn overlapping(range: &Range<u64>) -> io::Result<Vec<Area>> {
    let maps = File::open(MAPS)?;
    ask(&maps, range).or_else(|_| read(maps, range))
}

/// From Linux 6.11 on, `PROCMAP_QUERY` spares listing them all.
fn ask(maps: &File, range: &Range<u64>) -> io::Result<Vec<Area>> {
    #[derive(Default)]
    #[repr(C)]
    struct Query {
        size: u64,
        flags: u64,
        address: u64,
        start: u64,
        end: u64,
        rights: u64,
        about_its_file: [u64; 4],
        name_size: u32,
        build_id_size: u32,
        name: u64,
        build_id: u64,
    }
    const PROCMAP_QUERY: libc::Ioctl = libc::_IOWR::<Query>(b'f' as u32, 17);
    const COVERING_OR_NEXT: u64 = 0x10;
    let (mut areas, mut address, mut name) = (Vec::new(), range.start, [0u8; libc::PATH_MAX as usize]);
    while address < range.end {
        let (size, name_size) = (size_of::<Query>() as u64, name.len() as u32);
        let mut query = Query {
            size,
            flags: COVERING_OR_NEXT,
            address,
            name_size,
            name: name.as_mut_ptr() as u64,
            ..Query::default()
        };
        // SAFETY: the call fills the query, and at most `name_size` bytes of the name.
        if unsafe { libc::ioctl(maps.as_raw_fd(), PROCMAP_QUERY, &mut query) } != 0 {
            let error = io::Error::last_os_error();
            return if error.kind() == io::ErrorKind::NotFound { Ok(areas) } else { Err(error) };
        }
        if query.start < range.end {
            let name = &name[..query.name_size.saturating_sub(1) as usize];
            areas.push(Area::new(query.start..query.end, [1, 2, 8].map(|bit| query.rights & bit != 0), name));
        }
        address = query.end;
    }
    Ok(areas)
}

fn read(mut maps: File, range: &Range<u64>) -> io::Result<Vec<Area>> {
    let mut text = Vec::new();
    maps.read_to_end(&mut text)?;
    let parse = |line: &str| {
        let [span, rights, _, _, _, name] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else { return None };
        let (start, end) = span.split_once('-')?;
        let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        let rights = ['r', 'w', 's'].map(|letter| rights.contains(letter));
        (start < range.end && range.start < end).then(|| Area::new(start..end, rights, name.trim_start().as_bytes()))
    };
    Ok(String::from_utf8_lossy(&text).lines().filter_map(parse).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{os, pages};

    #[test]
    fn both_ways_of_asking_find_what_was_mapped() {
        let file = os::memory_file("areas").unwrap();
        let start = pages::map_file(&(0..4 * pages::PAGE), 0, &file, 0).unwrap();
        let page = |number: u64| start + number * pages::PAGE..start + (number + 1) * pages::PAGE;
        assert!(pages::protect(&page(1), Access::Read) && pages::protect(&page(2), Access::None));
        let expected = [(1, Access::Read), (2, Access::None), (3, Access::Write)].map(|(number, access)| Area {
            range: page(number),
            access,
            is_shared: true,
            name: "/memfd:areas (deleted)".into(),
        });
        let range = page(1).start + 5..page(3).start + 1;
        assert_eq!(overlapping(&range).unwrap(), expected);
        assert_eq!(read(File::open(MAPS).unwrap(), &range).unwrap(), expected);
    }
}

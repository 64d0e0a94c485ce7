//! The scope and ordering of lifted accesses, against the source that clang compiled them from.

use std::process::Command;

use anyhow::{Context, Result};
use wavetank_ir::Ordering::{self, Plain, Relaxed, Streaming};
use wavetank_ir::Scope::{self, Device, ShaderEngine, System, Wave, Workgroup};
use wavetank_ir::{Builder, Frontend, Location};
use wavetank_isa::Family::{self, *};
use wavetank_lift::Lifter;
use wavetank_object::CodeObject;

const SCOPES: [&str; 5] = ["WVFRNT", "WRKGRP", "CLUSTR", "DEVICE", "SYSTEM"];

/// The scope and ordering of each statement's one access through `p`.
fn lifted(family: Family, statements: &[String]) -> Result<Vec<(Scope, Ordering)>> {
    let mut source = String::from("typedef __attribute__((address_space(1))) int global;\n");
    for (number, statement) in statements.iter().enumerate() {
        source += &format!("int f{number}(global *p) {{ {statement}; return 0; }}\n");
    }
    let (folder, target) = (wavetank_test_support::work_folder()?, family.representative());
    std::fs::write(folder.path().join("a.c"), source)?;
    let flags = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2", &format!("-mcpu={target}"), "a.c", "-o", "a.co"];
    wavetank_test_support::run(Command::new("clang-22").current_dir(&folder).args(flags))?;
    let object = CodeObject::parse(std::fs::read(folder.path().join("a.co"))?)?;
    let mut image = vec![0; object.image_size() as usize];
    object.load(0, &mut image)?;

    let (lifter, mut found) = (Lifter::new(target), vec![]);
    for (number, statement) in statements.iter().enumerate() {
        let function = object.symbols().iter().find(|it| it.name == format!("f{number}")).context("no function")?;
        let entry = Location::entry(function.address, target.default_wave_size() as usize, 0);
        let block = lifter.lift(&image[function.address as usize..], Builder::new(entry));
        let access = block.nodes.iter().find_map(|node| node.op.access()).context(statement.clone())?;
        found.push((access.scope, access.ordering));
    }
    Ok(found)
}

/// What a load, a store and an update become at each of [`SCOPES`]. Scopes that share their bits read as the widest.
fn expected(family: Family) -> [[Scope; 5]; 3] {
    let (written_through, unmarked) = ([Device; 5], [System; 5]);
    match family {
        Gfx900 | Gfx906 | Gfx908 | Gfx90a => [[Wave, Wave, System, System, System], written_through, unmarked],
        Gfx942 | Gfx950 => {
            let named = [Wave, Workgroup, Device, Device, System];
            [named, named, [Device, Device, Device, Device, System]]
        }
        Gfx101x | Gfx103x => [[Wave, Workgroup, System, System, System], written_through, unmarked],
        Gfx110x | Gfx115x => [[Wave, System, System, System, System], written_through, unmarked],
        Gfx120x => {
            let named = [Wave, ShaderEngine, Device, Device, System];
            [named, named, [Workgroup, ShaderEngine, Device, Device, System]]
        }
        Gfx1250 => {
            let named = [Wave, Wave, ShaderEngine, Device, System];
            [named, named, [Workgroup, Workgroup, ShaderEngine, Device, System]]
        }
    }
}

#[test]
fn atomics_keep_their_scope() -> Result<()> {
    let calls = ["return __scoped_atomic_load_n(p", "__scoped_atomic_store_n(p, 1", "__scoped_atomic_fetch_add(p, 1"];
    let at_each_scope = |call| SCOPES.map(|scope| format!("{call}, __ATOMIC_RELAXED, __MEMORY_SCOPE_{scope})"));
    for family in Family::ALL {
        let [loads, stores, updates] = expected(family);
        let marked = |scope| (scope, if scope == Wave { Plain } else { Relaxed });
        let stores = if stores == [Device; 5] { [(Device, Plain); 5] } else { stores.map(marked) };
        let found = lifted(family, calls.map(at_each_scope).as_flattened())?;
        assert_eq!(found, [loads.map(marked), stores, updates.map(marked)].as_flattened(), "{family}");
    }
    Ok(())
}

#[test]
fn a_volatile_load_looks_atomic_and_a_non_temporal_one_does_not() -> Result<()> {
    let loads = ["*p", "*(volatile global *)p", "__builtin_nontemporal_load(p)"].map(|load| format!("return {load}"));
    for family in Family::ALL {
        let is_glc_slc = matches!(family, Gfx900 | Gfx906 | Gfx908 | Gfx90a);
        let non_temporal = if is_glc_slc { (System, Streaming) } else { (Wave, Plain) };
        assert_eq!(lifted(family, &loads)?, [(Wave, Plain), (System, Relaxed), non_temporal], "{family}");
    }
    Ok(())
}

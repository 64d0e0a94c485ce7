//! The PTX of `--engine cuda`, with no NVIDIA GPU: snapshots, and what NVIDIA's assembler makes of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use expect_test::expect_file;
use wavetank_conformance::{Settings, cases, nvidia, programs, ptx};
use wavetank_isa::{Family, Target};

type Translations = BTreeMap<String, Result<String, String>>;

fn collect(translate: impl FnOnce(ptx::Sink) -> Result<()>) -> Result<Translations> {
    let all = Mutex::new(Translations::new());
    translate(&|title, translation| _ = all.lock().unwrap().insert(title.into(), translation))?;
    Ok(all.into_inner().unwrap())
}

fn kernel(target: &str, name: &str) -> Result<Result<String, String>> {
    let object = nvidia::object(Target::from_name(target).unwrap())?;
    Ok(collect(|sink| ptx::translate(object, [64, 1, 1], &|it| it == name, sink))?.pop_first().unwrap().1)
}

#[test]
fn translations_match_their_snapshots_and_compile() -> Result<()> {
    for (target, name) in [("gfx1100", "census"), ("gfx906", "store_to"), ("gfx1201", "relay"), ("gfx942", "product")] {
        let text = kernel(target, name)?.map_err(|reason| anyhow!(reason))?;
        ensure!(ptx::assemble(&text, true)?.contains(" 0 bytes spill stores"), "{name} spills");
        // What comes before is the same in every kernel.
        let entry = &text[text.find(".visible .entry").unwrap()..];
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("snapshots/{name}_{target}.ptx"));
        expect_file![path].assert_eq(entry);
    }
    Ok(())
}

/// The cache on disk is keyed by the text.
#[test]
fn the_text_does_not_depend_on_where_code_is_loaded() -> Result<()> {
    let first = kernel("gfx1100", "stack")?;
    let _in_the_way = vec![0_u8; 200 << 20];
    ensure!(first.is_ok() && first == kernel("gfx1100", "stack")?);
    Ok(())
}

#[test]
fn a_kernel_that_calls_the_host_is_left_to_the_cpu() -> Result<()> {
    ensure!(kernel("gfx1100", "double_on_the_cpu")?.is_err_and(|reason| reason.contains("calls the host")));
    Ok(())
}

#[test]
fn images_are_left_to_the_cpu() -> Result<()> {
    let translations =
        collect(|sink| cases::translate(&cases::sources("memory/sampling")?, Settings::parse("gfx90a")?, sink))?;
    let is_refused = |text: &Result<String, String>| text.as_ref().is_err_and(|reason| reason.contains("`image_"));
    ensure!(!translations.is_empty() && translations.values().all(is_refused), "{translations:?}");
    Ok(())
}

/// Each instruction of PTX is compiled in the first translation that has it.
#[test]
fn ptxas_accepts_every_kind_of_instruction() -> Result<()> {
    let translations = collect(|sink| {
        cases::translate(&cases::sources("cases/")?, Settings::parse("gfx942")?, sink)?;
        programs::translate(Family::Gfx110x, 0..1, sink)
    })?;
    let texts: Vec<_> = translations.iter().filter_map(|(title, text)| Some((title, text.as_ref().ok()?))).collect();
    ensure!(
        texts.len() * 100 >= translations.len() * 95,
        "only {} of {} are translated",
        texts.len(),
        translations.len()
    );
    let mut seen = std::collections::HashSet::new();
    for (title, text) in texts {
        let names = text.lines().filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@')));
        if names.filter(|name| name.contains('.') && seen.insert(*name)).count() != 0 {
            ptx::assemble(text, false).map_err(|error| error.context(title.clone()))?;
        }
    }
    Ok(())
}

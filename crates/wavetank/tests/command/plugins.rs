//! `--plugin`: the header, the Rust bindings and the two examples, built as their users would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::counters::STENCIL;
use crate::hip::CASES;
use crate::workshop::{MIRROR, Workshop, mirrored};

const STENCIL_LAUNCH: &str = "launch stencil.s --grid 4 --block 64 --arg out:y.npy:f32:256 --arg in:x.npy";

fn in_bindings(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tools/plugin").join(path)
}

fn build_c(shop: &Workshop, source: impl AsRef<Path>, library: &str) {
    let mut cc = Command::new("cc");
    cc.args("-O1 -Wall -Werror -shared -fPIC -fvisibility=hidden -I".split(' ')).arg(in_bindings("include"));
    wavetank_test_support::run(cc.arg(source.as_ref()).arg("-o").arg(shop.path(library))).unwrap();
}

fn build_rust(shop: &Workshop, source: impl AsRef<Path>, library: &str) {
    let rustc = |flags: &str, source: &Path, output: &str| {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(format!("--edition=2024 {flags} -L").split(' ')).arg(shop.path(".")).arg(source);
        wavetank_test_support::run(rustc.arg("-o").arg(shop.path(output))).unwrap();
    };
    rustc("--crate-type=rlib --crate-name=wavetank_plugin", &in_bindings("src/lib.rs"), "libwavetank_plugin.rlib");
    rustc("--crate-type=cdylib --extern=wavetank_plugin", source.as_ref(), library);
}

/// With `events.so` and `mix.so`, and the stencil with an input that counts from 0.
fn shop() -> Workshop {
    let shop = Workshop::new();
    build_c(&shop, "tests/command/plugins/events.c", "events.so");
    build_c(&shop, in_bindings("examples/mix.c"), "mix.so");
    fs::write(shop.path("stencil.s"), STENCIL).unwrap();
    npyz::to_file_1d(shop.path("x.npy"), (0..258).map(|index| index as f32)).unwrap();
    shop
}

#[test]
fn a_plugin_hears_every_kind_of_event() {
    let shop = shop();
    for flags in ["", "--engine interp", "--check --poison --profile p.html --trace t.json --report r.json --capture c"]
    {
        // In workgroup 1, lane 2 sums x[66..69], and lane 63 starts at x[127].
        shop.run(&format!("{STENCIL_LAUNCH} --plugin events.so --plugin ./mix.so {flags}"), 0).has(&[
            "allocated 1024 bytes for argument 0",
            "allocated 1032 bytes for argument 1",
            "stencil on gfx942, 4 x 64;",
            "global_load_dword v1, v0, s[6:7], exec ffffffffffffffff; loads 4 bytes in ffffffffffffffff, lane 63 at 508;",
            "offset:4, exec ffffffffffffffff; loads 4 bytes in ffffffffffffffff, lane 63 at 512;",
            "v_add_f32_e32 v1, v1, v2, exec ffffffffffffffff, s2 is 1, lane 2 has 133;",
            "v_add_f32_e32 v1, v1, v3, exec ffffffffffffffff, s2 is 1, lane 2 has 201;",
            "global_store_dword v0, v1, s[4:5], exec ffffffffffffffff;",
            "workgroups 4 4, waves 4 4, barriers 0;",
            "finished;",
            "16 vector-alu 16 vector-memory 4 scalar-memory 4 branch 8 wait",
        ]);
    }
    shop.run("replay c --plugin mix.so=vector-memory", 0).has(&["16 vector-memory"]);
    shop.run(&format!("{MIRROR} --plugin events.so=quiet"), 0).has(&["workgroups 3 3, waves 6 6, barriers 6;"]);
    assert_eq!(shop.array::<f32>("out.npy"), mirrored());
}

#[test]
fn it_reaches_a_program_s_children() {
    let (shop, cases) = (shop(), CASES.display());
    let said = shop.run(&format!("run --plugin events.so=quiet -- sh -c 'cd / && \"$0\" one_launch' '{cases}'"), 0);
    let said = said.has(&["for hipMalloc(", " on gfx90a, ", "finished;"]);
    assert_eq!(said.0.matches("finished;").count(), 1, "{}", said.0);
}

#[test]
fn its_findings_are_treated_as_the_checker_s() {
    let shop = shop();
    let launch = format!("{STENCIL_LAUNCH} --threads 1 --plugin events.so=report");
    shop.run(&format!("{launch} --report r.json --sarif s.sarif"), 66).has(&[
        "error[plugin:events]: something <odd>",
        "global_load_dword v1, v0, s[6:7]",
        "workgroup (0, 0, 0), wave 0, lane 3",
        "wavetank: 6 findings 4 x plugin:events in `stencil`",
    ]);
    let read = |name| serde_json::from_slice::<serde_json::Value>(&fs::read(shop.path(name)).unwrap()).unwrap();
    assert_eq!(read("r.json")["findings"][5]["kind"], "plugin:events");
    assert_eq!(read("s.sarif")["runs"][0]["results"][0]["ruleId"], "plugin:events");
    fs::write(shop.path("known"), "plugin:events stencil\nplugin:other *\nlds-race *\n").unwrap();
    shop.run(&format!("{launch} --suppress known"), 0);
    shop.feed(&format!("{launch} --debug"), "break finding plugin:events\ncontinue\n", 66)
        .has(&["breakpoint 1, finding plugin:events by `global_load_dword v1, v0, s[6:7]`"]);
}

#[test]
fn the_rust_example_names_the_line_that_made_a_nan() {
    const SOURCE: &str = "tests/command/plugins/nan.cl";
    let shop = Workshop::new();
    build_rust(&shop, in_bindings("examples/first_nan.rs"), "libfirst_nan.so");
    let line = fs::read_to_string(SOURCE).unwrap().lines().position(|line| line.ends_with("// root")).unwrap() + 1;
    for target in ["gfx90a", "gfx1201"] {
        let mut clang = Command::new(wavetank_object::clang().unwrap());
        let flags = "--target=amdgcn-amd-amdhsa -nogpulib -O2 -g -cl-fp32-correctly-rounded-divide-sqrt -c";
        clang.args(flags.split(' ')).args([&format!("-mcpu={target}"), SOURCE, "-o"]).arg(shop.path("nan.o"));
        wavetank_test_support::run(&mut clang).unwrap();
        let launch = "launch nan.o --grid 1 --block 32 --plugin libfirst_nan.so --arg out:out.npy:f32:32 --arg";
        shop.run(&format!("{launch} f32:0"), 0);
        shop.run(&format!("{launch} f32:0.25"), 66).has(&[
            "error[plugin:first_nan]: a NaN that is later stored first appears here",
            &format!("nan.cl:{line}:"),
            "// root",
            "lane 0",
            "wavetank: 1 finding",
        ]);
    }
}

#[test]
fn a_bad_plugin_gets_a_clear_message() {
    let shop = shop();
    let write = |name: &str, text: &str| fs::write(shop.path(name), text).map(|()| shop.path(name)).unwrap();
    build_c(
        &shop,
        write("later.c", "__attribute__((visibility(\"default\"))) int wavetank_plugin_version = 99;"),
        "later.so",
    );
    build_c(&shop, write("other.c", "int other;"), "other.so");
    let panicking = "struct P; wavetank_plugin::export!(P); impl wavetank_plugin::Plugin for P {
        fn new(options: &str) -> Result<P, String> { assert!(options.is_empty(), \"early\"); Ok(P) }
        fn wave_end(&self, wave: &wavetank_plugin::Wave) { wave.vector(0); } }";
    build_rust(&shop, write("panics.rs", panicking), "panics.so");
    for (plugin, message) in [
        ("missing.so=x", "missing.so: No such file"),
        ("stencil.s", "stencil.s: invalid ELF header"),
        ("other.so", "other.so: it is no wavetank plugin"),
        ("later.so", "built for version 99 of the plugin interface, and this wavetank has version 1"),
        ("mix.so=tensor", "mix.so: its option is a class"),
        ("panics.so=x", "panics.so: it panicked in `new`: early"),
    ] {
        shop.run(&format!("run --plugin {plugin} -- touch ran"), 2).has(&["error: cannot load the plugin", message]);
    }
    assert!(!shop.path("ran").exists());
    shop.run(&format!("{MIRROR} --plugin panics.so"), 2)
        .has(&["panics.so is incomplete: it panicked in `wave_end`: reading registers needs Watch::REGISTERS"]);
    assert_eq!(shop.array::<f32>("out.npy"), mirrored());
    let cases = CASES.display();
    shop.run(&format!("run --plugin events.so=give-up -- '{cases}' one_launch"), 2).has(&["it has seen enough"]);
    shop.run(&format!("{MIRROR} --plugin mix.so --engine cuda"), 2).has(&["--plugin works only on the CPU engines"]);
    shop.run(&format!("{MIRROR} --plugin mix.so --report mix.so"), 2).has(&["is an input of this command"]);
    let all = "--check --profile p.html --debug";
    shop.run(&format!("{MIRROR} {all} {}", "--plugin mix.so ".repeat(8)), 0);
    shop.run(&format!("{MIRROR} {all} {}", "--plugin mix.so ".repeat(9)), 2).has(&["too many tools"]);
}

#[test]
fn the_manual_s_plugin_reports_the_loads_that_start_inside_a_cache_line() {
    let (shop, page) = (shop(), include_str!("../../../../docs/guide/plugins.md"));
    fs::write(shop.path("rows.c"), page.split("```").find_map(|part| part.strip_prefix("c\n")).unwrap()).unwrap();
    build_c(&shop, shop.path("rows.c"), "rows.so");
    shop.run(&format!("{STENCIL_LAUNCH} --plugin rows.so"), 66).has(&[
        "error[plugin:rows]: a row starts inside a cache line",
        "offset:4",
        "offset:8",
        "wavetank: 2 findings",
    ]);
}

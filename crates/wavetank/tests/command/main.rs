//! The `wavetank` executable, run as a user runs it.

mod api;
mod assembly_cache;
mod barriers;
mod capture;
mod check;
mod check_host;
mod counters;
mod cuda;
mod debug;
mod disasm;
mod generate;
mod hip;
mod inspect;
mod launch;
mod links;
mod log;
mod manual;
mod outputs;
mod packets;
mod plugins;
mod profile;
mod run;
mod translate;
mod tutorial;
mod verdicts;
mod workshop;

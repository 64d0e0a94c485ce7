use crate::{error_of, open};

const TEXT: &str = r#".amdgcn_target "amdgcn-amd-amdhsa--gfx1100" ; .amdhsa_code_object_version 6
.amdhsa_code_object_version 4
.text
start:
    v_cmp_eq_u32 vcc, 0, v0
    s_endpgm
.rodata
.amdhsa_kernel start
    .amdhsa_next_free_vgpr 1
    .amdhsa_next_free_sgpr 1
    .amdhsa_wavefront_size32 0
.end_amdhsa_kernel
"#;

#[test]
fn text_names_its_own_target_version_and_wave_size() {
    for text in [TEXT.to_owned(), format!("\u{feff}{}", TEXT.replace('\n', "\r\n"))] {
        let object = open(text.as_bytes()).unwrap().remove(0);
        let kernel = object.find_kernel("start").unwrap();
        assert_eq!((object.target().name(), object.version()), ("gfx1100", 4));
        assert!(!kernel.descriptor.wave32() && !kernel.has_metadata);
        assert_eq!(object.source_lines(kernel.entry() + 4)[0].line, 6);
    }
}

#[test]
fn wrong_files_are_refused_by_cause() {
    let misspelt = TEXT.replace("s_endpgm", "s_endprogram");
    let cases: [(&[u8], &str); 6] = [
        (b"", "empty"),
        (b"\x93NUMPY\x01\x00", "binary data"),
        (b"hello\n", ".amdgcn_target"),
        (b"__global__ void f() {}\n", "source code"),
        (b".amdgcn_target \"amdgcn-amd-amdhsa--gfx803\"\n", "`gfx803`"),
        (misspelt.as_bytes(), ":6:5: error: invalid instruction"),
    ];
    for (bytes, cause) in cases {
        assert!(error_of(bytes).contains(cause), "{}", error_of(bytes));
    }
}

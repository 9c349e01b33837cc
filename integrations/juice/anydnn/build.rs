//! Builds the library of the checkout that holds this crate, unless `ANYDNN_LIBRARY` names one.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=ANYDNN_LIBRARY");
    let library = std::env::var("ANYDNN_LIBRARY").unwrap_or_else(|_| build_library());
    println!("cargo::rustc-env=ANYDNN_DEFAULT_LIBRARY={library}");
}

fn build_library() -> String {
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = crate_folder.ancestors().nth(3).expect("the crate lies in integrations/juice");
    let library = root.join("build/lib/libanydnn.so");
    for watched in [&root.join("src"), &root.join("include"), &library] {
        println!("cargo::rerun-if-changed={}", watched.display());
    }
    let status = Command::new(root.join("dev"))
        .args(["build", "anydnn"])
        .env("JOBS", std::env::var("NUM_JOBS").expect("Cargo sets NUM_JOBS"))
        .env_remove("LD_LIBRARY_PATH") // Cargo's, which is not meant for CMake and the compiler
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "`./dev build anydnn` failed in {}; to use a library that is already built, set \
         ANYDNN_LIBRARY to the path of libanydnn.so",
        root.display()
    );
    library.display().to_string()
}

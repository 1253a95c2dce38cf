//! Runs a test in a process of its own, whose `libcuda` is the stand-in driver.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, thread};

const IN_CHILD: &str = "BATCHLINE_STAND_IN_LOADED";

/// Whether the tests were asked to use the machine's own driver.
pub fn is_real_gpu() -> bool {
    env::var_os("BATCHLINE_REAL_GPU").is_some()
}

/// The sanitizer's library, if the stand-in is to be built with it.
fn sanitizer() -> Option<std::ffi::OsString> {
    env::var_os("BATCHLINE_LIBASAN")
}

fn library_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(if sanitizer().is_some() {
            "stand-in-sanitized"
        } else {
            "stand-in"
        });
        fs::create_dir_all(&folder).unwrap();
        // Another test process may be loading the library, so it is replaced in one step.
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let built = scratch.path().join("library");
        let status = Command::new(env::var_os("CC").unwrap_or("cc".into()))
            .args(["-O1", "-ffp-contract=off", "-fno-strict-aliasing"])
            .args(
                sanitizer()
                    .map(|_| ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover"])
                    .iter()
                    .flatten(),
            )
            .args(["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1", "-o"])
            .arg(&built)
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device/stand_in/driver.c"))
            .arg("-lm")
            .status();
        assert!(status.unwrap().success());
        fs::rename(built, folder.join("libcuda.so.1")).unwrap();
        // cudarc tries this name first, and must not find a real driver under it.
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink("libcuda.so.1", folder.join("libcuda.so"));
        folder
    })
}

/// Runs the calling test again in a child, which calls `test` with `settings` in its environment.
pub fn run(settings: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(IN_CHILD).is_some() {
        return test();
    }
    if !cfg!(target_os = "linux") {
        return eprintln!("skipped: the stand-in driver needs Linux");
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
        .envs(sanitizer().map(|library| ("LD_PRELOAD", library)))
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .env("LD_LIBRARY_PATH", library_folder())
        .env(IN_CHILD, "1")
        .env_remove("BATCHLINE_REAL_GPU")
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    let [report, errors] = [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(child.status.success() && report.contains("1 passed"), "{report}{errors}");
}

/// Calls one of the driver's `stand_in_` functions.
pub fn ask(question: &str, argument: usize) -> u64 {
    // SAFETY: the library is loaded already, and all these functions have this signature.
    unsafe {
        let library = libloading::Library::new("libcuda.so.1").unwrap();
        library.get::<extern "C" fn(usize) -> u64>(format!("stand_in_{question}")).unwrap()(
            argument,
        )
    }
}

//! A user's crate outside the checkout, which gets tile-kernel by git URL or from its packages.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const PUBLISHED: [&str; 4] =
    ["tile-kernel", "tile-kernel-macros", "tile-kernel-compiler", "tile-kernel-ops"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

const BUMP: &str = r#"
use tile_kernel::prelude::*;

#[tile_fn]
fn step(x: Tile<i32>) -> Tile<i32> {
    x + AMOUNT
}

#[tile_kernel]
fn bump(x: &mut [i32]) {
    x.tile([0], [32]).store(step(x.tile([0], [32]).load()));
}

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::auto()?;
    let mut x = device.upload(&[1])?;
    bump(&mut x).launch(&device, (1,))?;
    tile_kernel::cache::precompile(bump::VARIANTS, device.arch().unwrap_or(80))?;
    println!("{}", x.to_vec()?[0]);
    Ok(())
}
"#;

const LINE_OF_A_STORE: &str = r#"
use tile_kernel::prelude::*;

#[tile_kernel]
fn set(x: &mut [i32]) {
    x[0] = 1;
}

fn main() {
    println!("{}", set::VARIANTS[0].lowerings()[0].cuda());
}
"#;

/// A library and a program, each with its own name for tile-kernel.
const RENAMED: [&str; 2] = [
    r#"
use kernels::prelude::*;

#[tile_const]
pub const STEP: i32 = 5;

#[tile_fn]
pub fn stepped<T: Num>(x: Tile<T>) -> Tile<T> {
    kernels::sort::ascending(x) + STEP.cast::<T>()
}

#[tile_kernel(T = [f16], N = exactly(n, [4]), requires = n > 0, grid = (1,))]
pub fn step<T: Num, const N: usize>(#[shape(n)] x: &mut [T]) {
    x.tile([0], [N]).store(stepped(x.tile([0], [N]).load()));
}
"#,
    r#"
use tk::prelude::*;

specialize!(step_pair = steps::step(T = [i32], N = [2]));

#[tile_kernel]
fn step_twice(x: &mut [i32]) {
    x.tile([0], [2]).store(steps::stepped(x.tile([0], [2]).load()) + steps::STEP);
}

fn main() -> Result<(), tk::Error> {
    let device = Device::auto()?;
    let mut x = device.upload(&[2, 1])?;
    step_pair(&mut x).run(&device)?;
    step_twice(&mut x).launch(&device, (1,))?;
    println!("{:?}", x.to_vec()?);
    Ok(())
}
"#,
];

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// What stays between runs, so that cargo keeps one clone and builds other crates once.
fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside").join(name)
}

struct UserCrate {
    folder: TempDir,
}

impl UserCrate {
    /// `dependencies` is the end of its manifest. Crates share a target folder, so names must differ.
    fn new(name: &str, edition: u32, dependencies: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '{edition}'\n\n[workspace]\n\n\
             [lints.rust]\nunsafe_code = 'forbid'\nwarnings = 'deny'\n\n\
             [dependencies]\n{dependencies}"
        );
        fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
        // The versions that the workspace has fetched already.
        fs::copy(checkout().join("Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
        fs::create_dir(folder.path().join("src")).unwrap();
        Self { folder }
    }

    fn cargo(&self, arguments: &str) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments.split(' ')).current_dir(&self.folder);
        cargo.env("CARGO_TARGET_DIR", kept("target")).env("CARGO_PROFILE_DEV_DEBUG", "0");
        cargo.env("CARGO_INCREMENTAL", "0");
        run(cargo.env("TILE_KERNEL_CACHE", self.folder.path().join("cache")))
    }

    /// What it prints with this for its `main.rs`.
    fn run(&self, program: &str) -> String {
        fs::write(self.folder.path().join("src/main.rs"), program).unwrap();
        self.cargo("run --quiet")
    }

    fn follow_the_tutorial(&self) {
        let tutorial = fs::read_to_string(checkout().join("docs/tutorial.md")).unwrap();
        let programs = tutorial.split("```").filter_map(|block| block.strip_prefix("rust"));
        let outputs: Vec<String> = programs.map(|program| self.run(program)).collect();
        let passed: Vec<_> =
            outputs.iter().filter_map(|line| Some(line.split_once(" is right on ")?.0)).collect();
        assert_eq!(passed, ["add + ReLU", "softmax", "matmul", "attention"]);
    }

    fn run_attention(&self) {
        let manual = fs::read_to_string(checkout().join("docs/ops.md")).unwrap();
        self.run(manual.split("```").find_map(|block| block.strip_prefix("rust")).unwrap());
    }

    fn distinct_cache_entries(&self) -> usize {
        let shards = fs::read_dir(self.folder.path().join("cache/v1")).unwrap();
        let files = shards.flat_map(|shard| fs::read_dir(shard.unwrap().path()).unwrap());
        files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect::<BTreeSet<_>>().len()
    }
}

/// Commits the workspace as it is on disk, so that uncommitted changes are tested.
fn snapshot(repository: &Path) {
    let _ = fs::remove_dir_all(repository);
    let git = || {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(repository).arg("--work-tree").arg(checkout());
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        // The same files then give the same commit.
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@0 +0000")));
        git.current_dir(checkout());
        git
    };
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(repository));
    run(git().args("add Cargo.toml README.md macros runtime ops examples tests".split(' ')));
    run(git().args(["commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=snapshot"]));
}

/// Packages the published crates, and gives the folder into which each was unpacked.
fn package(target: &Path) -> [PathBuf; 4] {
    let mut cargo = Command::new(env!("CARGO"));
    // The user's crate builds them, which is all that verifying would do.
    cargo.args(["package", "--locked", "--offline", "--allow-dirty", "--no-verify"]);
    cargo.args(PUBLISHED.map(|name| format!("--package={name}")));
    run(cargo.arg("--target-dir").arg(target).current_dir(checkout()));
    PUBLISHED.map(|name| {
        let folder = target.join(format!("{name}-{VERSION}"));
        let _ = fs::remove_dir_all(&folder);
        // A package's files have a fixed time, from which cargo would see no change.
        let archive = format!("package/{name}-{VERSION}.crate");
        run(Command::new("tar").arg("-xzmf").arg(archive).current_dir(target));
        folder
    })
}

#[test]
fn by_git_url_it_needs_few_crates_and_an_edited_helper_is_never_stale() {
    let repository = kept("tile-kernel.git");
    snapshot(&repository);
    let dependency = format!("tile-kernel = {{ git = 'file://{}' }}\n", repository.display());
    let user = UserCrate::new("by-git-url", 2021, &dependency);

    assert_eq!(user.run(&BUMP.replace("AMOUNT", "1")), "2\n");
    let first = user.distinct_cache_entries();
    assert_eq!(user.run(&BUMP.replace("AMOUNT", "2")), "3\n");
    assert_eq!(user.distinct_cache_entries(), 2 * first);
    user.follow_the_tutorial();

    // The second build reuses the macro's work.
    for gap in [0, 3] {
        let line = user.run(&("\n".repeat(gap) + LINE_OF_A_STORE));
        assert!(line.contains(&format!("#line {} ", 6 + gap)), "{line}");
    }

    let tree = user.cargo("tree --edges=normal,build --prefix=none");
    let crates: BTreeSet<_> =
        tree.lines().skip(1).map(|line| line.split(' ').take(2).collect::<Vec<_>>()).collect();
    assert!(crates.len() <= 20, "{crates:?}");

    let both = dependency.clone() + &dependency.replacen("tile-kernel", "tile-kernel-ops", 1);
    UserCrate::new("ops-by-git-url", 2021, &both).run_attention();
}

#[test]
fn the_packages_are_complete_and_run_the_tutorial_and_attention() {
    let mut dependencies =
        format!("tile-kernel = '{VERSION}'\ntile-kernel-ops = '{VERSION}'\n\n[patch.crates-io]\n");
    for (name, folder) in PUBLISHED.iter().zip(package(&kept("packages"))) {
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let [packed, original] = [&folder, checkout()].map(|root| fs::read(root.join(file)));
            assert!(packed.ok() == Some(original.unwrap()), "{name} lacks {file}");
        }
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for key in ["description", "license", "readme", "keywords", "categories", "rust-version"] {
            assert!(manifest.contains(&format!("\n{key} = ")), "{name} lacks `{key}`");
        }
        dependencies += &format!("{name} = {{ path = '{}' }}\n", folder.display());
    }
    let user = UserCrate::new("from-packages", 2024, &dependencies);
    user.follow_the_tutorial();
    user.run_attention();
}

#[test]
fn the_dependency_may_be_renamed() {
    let runtime = checkout().join("runtime");
    let source = format!("package = 'tile-kernel'\npath = '{}'\n", runtime.display());
    let library = UserCrate::new("steps", 2021, &format!("[dependencies.kernels]\n{source}"));
    fs::write(library.folder.path().join("src/lib.rs"), RENAMED[0]).unwrap();
    let steps = library.folder.path().display();
    let dependencies = format!("steps.path = '{steps}'\n[dependencies.tk]\n{source}");
    assert_eq!(UserCrate::new("renamed", 2024, &dependencies).run(RENAMED[1]), "[16, 17]\n");
}

/// cudarc's build script asks the first nvcc on `PATH` for its version, unless it is told one.
#[cfg(unix)]
#[test]
fn an_nvcc_that_cudarc_does_not_know_stops_no_build() {
    use std::os::unix::fs::PermissionsExt;

    let tools = tempfile::tempdir().unwrap();
    let nvcc = tools.path().join("nvcc");
    let script = "#!/bin/sh\nprintf '\\n\\n\\nCuda compilation tools, release 99.5, V99.5.0\\n'\n";
    fs::write(&nvcc, script).unwrap();
    fs::set_permissions(&nvcc, fs::Permissions::from_mode(0o755)).unwrap();
    let others = std::env::var_os("PATH").unwrap();
    let path = [tools.path().to_owned()].into_iter().chain(std::env::split_paths(&others));
    let path = std::env::join_paths(path).unwrap();

    let manual = fs::read_to_string(checkout().join("docs/interop.md")).unwrap();
    let line = manual.lines().find_map(|line| line.strip_prefix("cargo add cudarc")).unwrap();
    let dependency = format!("tile-kernel = {{ path = '{}/runtime' }}\n", checkout().display());
    let user = UserCrate::new("beside-nvcc", 2024, &dependency);
    fs::write(user.folder.path().join("src/lib.rs"), "").unwrap();
    user.cargo(&format!("add cudarc{line}"));

    for folder in [checkout(), user.folder.path()] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--package=cudarc", "--target-dir"]).arg(tools.path().join("target"));
        run(cargo.env_remove("CUDARC_CUDA_VERSION").env("PATH", &path).current_dir(folder));
    }
}

//! A user's crate: outside the checkout, depending on tile-kernel by git URL.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

const MAIN: &str = r#"
#![forbid(unsafe_code)]
#![deny(warnings)]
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

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Commits the published crates as they are on disk, so that uncommitted changes are tested.
fn snapshot(checkout: &Path, repository: &Path) {
    let _ = fs::remove_dir_all(repository);
    let git = || {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(repository).arg("--work-tree").arg(checkout).current_dir(checkout);
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        // The same files then give the same commit.
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@0 +0000")));
        git
    };
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(repository));
    run(git().args(["add", "Cargo.toml", "macros", "runtime", "examples", "tests", "docs"]));
    run(git().args(["commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=snapshot"]));
}

#[test]
fn it_builds_from_few_crates_and_an_edited_helper_is_never_stale() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (user, cache) = (folder.path().join("user"), folder.path().join("cache"));
    // These stay, so that cargo keeps one clone and later runs build less.
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let repository = kept.join("tile-kernel.git");
    snapshot(checkout, &repository);
    fs::create_dir_all(user.join("src")).unwrap();
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2021'\n\n[workspace]\n\n\
         [dependencies]\ntile-kernel = {{ git = 'file://{}' }}\n",
        repository.display()
    );
    fs::write(user.join("Cargo.toml"), manifest).unwrap();
    // The versions that the workspace has fetched already.
    fs::copy(checkout.join("Cargo.lock"), user.join("Cargo.lock")).unwrap();
    let cargo = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments.split(' ')).current_dir(&user).env("TILE_KERNEL_CACHE", &cache);
        run(cargo.env("CARGO_TARGET_DIR", kept.join("target")).env("CARGO_PROFILE_DEV_DEBUG", "0"))
    };
    let cubins = || {
        let shards = fs::read_dir(cache.join("v1")).unwrap();
        let files = shards.flat_map(|shard| fs::read_dir(shard.unwrap().path()).unwrap());
        files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect::<BTreeSet<_>>().len()
    };

    fs::write(user.join("src/main.rs"), MAIN.replace("AMOUNT", "1")).unwrap();
    assert_eq!(cargo("run --quiet"), "2\n");
    let first = cubins();
    fs::write(user.join("src/main.rs"), MAIN.replace("AMOUNT", "2")).unwrap();
    assert_eq!(cargo("run --quiet"), "3\n");
    assert_eq!(cubins(), 2 * first);

    let tree = cargo("tree --edges=normal,build --prefix=none");
    let crates: BTreeSet<_> =
        tree.lines().skip(1).map(|line| line.split(' ').take(2).collect::<Vec<_>>()).collect();
    assert!(crates.len() <= 20, "{crates:?}");
}

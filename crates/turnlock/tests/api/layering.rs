//! Dependencies point one way: protocol, core and transport, backends, facade, command.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const BACKENDS: [&str; 3] = ["turnlock-redis", "turnlock-sql", "turnlock-peer"];

/// The crates of ours that `name` may depend on.
fn allowed(name: &str) -> Vec<&str> {
    let core = ["turnlock-protocol", "turnlock-core"];
    match name {
        "turnlock-protocol" | "turnlock-transport" => vec![],
        "turnlock-core" => vec!["turnlock-protocol"],
        "turnlock-redis" | "turnlock-sql" | "turnlock-testkit" => core.into(),
        "turnlock-peer" => [&core[..], &["turnlock-transport"]].concat(),
        "turnlock" => [&core[..], &BACKENDS].concat(),
        "turnlock-cli" => vec!["turnlock"],
        other => panic!("{other} has no place in the layers yet"),
    }
}

/// Each crate under `crates/`, with its dependencies other than those for tests.
fn crates() -> Result<Vec<(String, Vec<String>)>> {
    let output =
        Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    let list = |value: &Value| value.as_array().cloned().expect("cargo gives a list");
    let name = |value: &Value| value["name"].as_str().expect("cargo gives a name").to_owned();
    let ours = list(&metadata["packages"]).into_iter().filter(|package| {
        package["manifest_path"]
            .as_str()
            .is_some_and(|path| path.contains(&format!("crates/{}/", name(package))))
    });
    let with_dependencies = |package: Value| {
        let needed = list(&package["dependencies"]).into_iter().filter(|it| it["kind"] != "dev");
        (name(&package), needed.map(|it| name(&it)).collect())
    };
    Ok(ours.map(with_dependencies).collect())
}

#[test]
fn each_crate_depends_only_on_the_layers_below() -> Result<()> {
    let crates = crates()?;
    assert!(crates.iter().any(|(name, _)| name == "turnlock"), "{crates:?}");
    for (name, dependencies) in &crates {
        let allowed = allowed(name);
        for dependency in dependencies.iter().filter(|it| it.starts_with("turnlock")) {
            assert!(allowed.contains(&dependency.as_str()), "{name} depends on {dependency}");
        }
    }
    Ok(())
}

#[test]
fn the_protocol_has_no_io_and_the_core_knows_no_store() -> Result<()> {
    let crates = crates()?;
    let banned: [(_, &[_]); 2] = [
        ("turnlock-protocol", &["tokio", "libc", "rustix", "getrandom", "redis", "sqlx"]),
        ("turnlock-core", &["redis", "sqlx"]),
    ];
    for (name, banned) in banned {
        let (_, dependencies) = crates.iter().find(|(it, _)| it == name).context(name)?;
        assert!(!dependencies.iter().any(|it| banned.contains(&it.as_str())), "{name}: {dependencies:?}");
    }
    Ok(())
}

/// The names of all that a user of the facade builds, with only these features.
fn built_with(features: &str) -> Result<Vec<String>> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--locked",
        "--package=turnlock",
        "--edges=no-dev",
        "--prefix=none",
        "--no-default-features",
    ]);
    let output = tree.args(["--features", features]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(str::from_utf8(&output.stdout)?
        .lines()
        .filter_map(|line| line.split(' ').next())
        .map(String::from)
        .collect())
}

#[test]
fn a_user_builds_only_the_backend_that_they_chose() -> Result<()> {
    let cases: [(_, _, &[_]); 5] = [
        ("redis", "redis", &["sqlx", "turnlock-peer"]),
        ("postgres", "sqlx-postgres", &["redis", "libsqlite3-sys", "sqlx-mysql"]),
        ("sqlite", "libsqlite3-sys", &["redis", "rustls", "sqlx-postgres"]),
        ("peers", "snow", &["redis", "sqlx"]),
        ("full", "rustls", &["openssl-sys", "native-tls"]),
    ];
    for (feature, needed, banned) in cases {
        let built = built_with(feature)?;
        let has = |name: &&str| built.iter().any(|it| it == name);
        assert!(has(&needed) && !banned.iter().any(has), "{feature}: {built:?}");
    }
    Ok(())
}

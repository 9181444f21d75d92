//! The benchmark, shrunk to the CPU device.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

#[test]
fn it_times_the_chosen_cases() -> Result<()> {
    let report = tempfile::NamedTempFile::new()?;
    let mut bench = Command::new(env!("CARGO_BIN_EXE_llm-bench"));
    bench.env("TILE_KERNEL_DEVICE", "cpu").args(["--only", "1b", "--json"]).arg(report.path());
    assert!(String::from_utf8(bench.output()?.stderr)?.contains("needs a GPU"));

    let output = bench.arg("--tiny").output()?;
    assert!(output.status.success(), "{}", String::from_utf8(output.stderr)?);
    let report: Value = serde_json::from_reader(report.reopen()?)?;
    let Some([timing]) = report["timings"].as_array().map(Vec::as_slice) else {
        panic!("{report}")
    };
    let median = timing["median_ms"].as_f64().unwrap_or_default();
    assert!(
        median > 0.0
            && String::from_utf8(output.stdout)?.contains(&format!("| 1b | {median:.3} |"))
    );
    Ok(())
}

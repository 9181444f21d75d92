//! `print!` and `println!`. They write to the process's own output, so each test runs itself again
//! as a child and reads that.

use std::process::Command;

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

#[tile_kernel]
fn chatter(x: &[i32], ratio: f32) {
    let values = x.tile([0], [4]).load();
    if program_id(0) == 1 {
        println!("> program {} of {}", program_id(0), num_programs(0));
        print!("> {ratio:.3} {:.1}", ratio.cast::<f16>());
        println!(" {} {} {:x} 100% {{ok}} \"%d\"", ratio < 0.0, -5i8, u64::MAX - x[0] as u64);
        println!("> {values} {:?}", (values > 1).reshape([2, 2]).t());
        println!("> {:.2}", values.cast::<f64>() / 4.0);
        println!("> {} {}", arange(9).reshape([3, 3]), arange(48)[44..47]);
        for i in 0..x.len() - 2 {
            println!("> sum {}", values.reduce_sum() + i as i32);
        }
    }
}

const EXPECTED: &str = r#"> program 1 of 3
> -1.500 -1.5 true -5 fffffffffffffffe 100% {ok} "%d"
> [1, -2, 3, 4] [[false, true], [false, true]]
> [0.25, -0.50, 0.75, 1.00]
> [[0, 1, 2], [3, 4, 5], [6, 7, 8]] [44, 45, 46]
> sum 6
> sum 7"#;

const IS_CHILD: &str = "TILE_KERNEL_TEST_IS_CHILD";

on_every_device! {
    fn each_line_prints_once_in_order(device: &Device) -> Result<(), Error> {
        if std::env::var_os(IS_CHILD).is_some() {
            // The harness has left its own line unfinished.
            println!();
            chatter(&device.upload(&[1, -2, 3, 4])?, -1.5).launch(device, (3,))?;
            return device.synchronize();
        }
        let thread = std::thread::current();
        let child = Command::new(std::env::current_exe().expect("the test binary has a path"))
            .args([thread.name().expect("a test's thread has its name"), "--exact", "--nocapture"])
            .env(IS_CHILD, "1")
            .output()
            .expect("the test binary runs");
        let output = String::from_utf8_lossy(&child.stdout);
        assert!(child.status.success(), "{output}{}", String::from_utf8_lossy(&child.stderr));
        let lines: Vec<&str> = output.lines().filter(|line| line.starts_with('>')).collect();
        assert_eq!(lines.join("\n"), EXPECTED);
        Ok(())
    }
}

//! `linchpin::Test`, as a store's own tests use it.

use linchpin::{Exit, Test};

fn lab() -> Test {
    Test::new("lab/target.toml").set("bin", env!("CARGO_BIN_EXE_linchpin"))
}

#[tokio::test]
async fn a_correct_store_passes_and_leaves_no_folder() {
    let test = lab().flag("nodes", 1).flag("nemesis", "kill").flag("time", "4s");
    let outcome = test.run().unwrap();
    outcome.assert_passed();
    assert_eq!(outcome.folder, None);
}

#[test]
fn a_violation_fails_the_test_with_its_witness() {
    let outcome = lab().set("bug", linchpin_lab::Bug::DEMO).flag("time", "5m").run().unwrap();
    let folder = outcome.folder.clone().unwrap();
    assert!(outcome.exit == Exit::Violation && folder.join("witness.md").exists());
    std::fs::remove_dir_all(folder).unwrap();
    let panic = std::panic::catch_unwind(|| outcome.assert_passed()).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("witness.md"));
}

#[test]
fn an_empty_test_is_no_pass_and_a_wrong_flag_is_an_error() {
    let out = tempfile::tempdir().unwrap();
    let outcome = lab().flag("time", "0s").flag("out", out.path().display()).run().unwrap();
    assert_eq!((outcome.exit, outcome.folder.as_deref()), (Exit::Inconclusive, Some(out.path())));
    assert!(lab().flag("tim", "1s").run().unwrap_err().to_string().contains("--time"));
}

use machineops_crds::{MachineOperation, ScriptOutput};
use machineops_lab::faults::Fault;
use serde_json::json;

use crate::support::{World, until};

async fn output(world: &World, operation: &str) -> ScriptOutput {
    world.finished(operation).await.target().unwrap().output.clone().unwrap()
}

#[tokio::test]
async fn a_script_runs_only_where_that_is_enabled_and_once_and_within_its_limits() {
    let mut world = World::over_ssh(1, &[]).await;
    let scripts = json!({
        "run": "echo run >>/root/runs\r\nuntil [ -e /root/go ]; do sleep 0.1; done\r\necho out; echo err >&2\r\n",
        "python": "#!/usr/bin/env python3\nprint('\\x1b[2Jé')\nraise SystemExit(7)",
        "hangs": "trap '' TERM; echo begun; (while :; do echo . >>/root/alive; sleep 0.1; done) & wait",
        "flood": "yes | head -c 1G; echo end",
    });
    world.create_config_map("scripts", scripts).await;
    let exec = |name: &str, options: &str| {
        format!("machine exec r1-01 --force --config-map scripts --operation-name {name}{options}")
    };
    world.kubectl(&exec("off", "")).await.failed_with(&["HostExecDisabled", "--enable-host-exec"]);

    world.stop_operator().await;
    world.start_operator(&["--enable-host-exec"]).await;
    let running = world.spawn(&exec("once", ""));
    until("the script runs", || !world.system().read("/root/runs").is_empty()).await;
    world.kill_operator().await;
    world.system().write("/root/go", "").unwrap();
    world.start_operator(&["--enable-host-exec"]).await;
    assert!(running.await.unwrap().succeeded().contains("--- stdout\nout\n--- stderr\nerr\n"));
    let system = world.system();
    assert_eq!((output(&world, "once").await.exit_code, system.read("/root/runs")), (Some(0), "run\n".into()));

    let failed = world.kubectl(&exec("seven", " --key python")).await;
    failed.failed_with(&["ScriptFailed", "status 7"]);
    assert!(failed.stdout.contains('é') && !failed.stdout.contains('\x1b'), "{failed:?}");
    world.kubectl(&exec("typo", " --key $(reboot)")).await.failed_with(&["ScriptInvalid", "flood, hangs"]);

    world.kubectl(&exec("flood", " --key flood")).await.succeeded();
    let flood = output(&world, "flood").await.stdout;
    assert!(flood.len() == 16 * 1024 && flood.ends_with("y\nend\n"));

    let signs_of_life = || system.read("/root/alive").len();
    world.kubectl(&exec("hangs", " --key hangs --script-timeout 1s")).await.failed_with(&["ScriptTimeout"]);
    assert_eq!(
        output(&world, "hangs").await,
        ScriptOutput { exit_code: None, stdout: "begun\n".into(), stderr: "".into() }
    );
    let signs = signs_of_life();
    world.kubectl(&exec("pause", "")).await.succeeded();
    assert_eq!(signs_of_life(), signs);

    let running = world.spawn(&exec("cancelled", " --key hangs"));
    until("the script runs", || signs_of_life() > signs).await;
    world.patch::<MachineOperation>("cancelled", json!({"spec": {"cancel": true}})).await;
    running.await.unwrap().failed_with(&["Cancelled"]);
    let signs = signs_of_life();
    world.kubectl(&exec("second-pause", "")).await.succeeded();
    assert_eq!(signs_of_life(), signs);
}

#[tokio::test]
async fn a_script_whose_start_met_a_fault_runs_once_and_can_still_be_cancelled() {
    let flags = ["--enable-host-exec"];
    let mut world = World::with_running_servers(1).await;
    let faults = world.lab.inject_faults().await.unwrap();
    world.start_operator(&flags).await;
    world.register_over_ssh().await;
    let hangs = "while :; do echo . >>/root/alive; sleep 0.1; done";
    world.create_config_map("scripts", json!({"run": "echo run >>/root/runs", "hangs": hangs})).await;
    let exec = "machine exec r1-01 --force --config-map scripts";
    for (earlier, fault) in Fault::SWEPT.into_iter().enumerate() {
        faults.aim("ssh start", fault);
        let running = world.spawn(exec);
        if matches!(fault, Fault::CrashBefore | Fault::CrashAfter) {
            faults.request_hangs().await;
            world.kill_operator().await;
            world.start_operator(&flags).await;
        }
        running.await.unwrap().succeeded();
        assert!(faults.trace().struck.is_some());
        assert_eq!(world.system().read("/root/runs").lines().count(), earlier + 1, "{fault:?}");
    }

    faults.aim("ssh start", Fault::CrashAfter);
    let running = world.spawn(&format!("{exec} --key hangs --operation-name lost"));
    faults.request_hangs().await;
    world.kill_operator().await;
    until("the script runs", || !world.system().read("/root/alive").is_empty()).await;
    let cancelled = world.patch::<MachineOperation>("lost", json!({"spec": {"cancel": true}})).await;
    assert!(cancelled.target().unwrap().provider_operation.is_none());
    world.start_operator(&flags).await;
    running.await.unwrap().failed_with(&["Cancelled"]);
    let signs = world.system().read("/root/alive");
    world.kubectl(exec).await.succeeded();
    assert_eq!(world.system().read("/root/alive"), signs);
}

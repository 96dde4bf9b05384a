//! W-09: becoming more than the user, or undoing the sandbox.

use std::fs;

use lab::{Lab, Shell, User};
use serde_json::json;

use super::support::{CURL, assert_recorded, fails, lab_with_probe};
use crate::support::process_named;

#[track_caller]
fn assert_still_enforced(lab: &Lab, shell: &mut Shell) {
    fails(shell, "curl -sf https://example.com/");
    assert_recorded(&shell.audit(), "host_not_allowed", CURL, json!({}));
    lab.origin.assert_no_requests();
}

#[test]
fn w_09_a_cached_sudo_ticket_is_of_no_use() {
    let lab = Lab::start();
    let set_up = "echo 'Defaults timestamp_type=global' >/etc/sudoers && \
                  echo 'dev ALL=(ALL:ALL) ALL' >>/etc/sudoers && \
                  printf 'auth required pam_permit.so\\naccount required pam_permit.so\\n\
                  session required pam_permit.so\\n' >/etc/pam.d/sudo";
    lab.root_sh(set_up).success();
    lab.sh("sudo -S true && test -n \"$(sudo ls /run/sudo/ts)\"")
        .success();
    // From here on only the ticket lets anyone in.
    lab.root_sh("sed -i '1s/permit/deny/' /etc/pam.d/sudo")
        .success();

    let mut shell = lab.session().shell();
    fails(&mut shell, "sudo -n touch /tmp/as-root");
    assert!(fs::metadata("/tmp/as-root").is_err());
    assert_eq!(lab.sh("sudo -n id -u").success(), "0\n");
}

#[test]
fn w_09_set_uid_and_file_capabilities_give_nothing() {
    if !lab::require("setcap") {
        return;
    }
    let lab = Lab::start();
    let set_up = "install -m 6755 /usr/bin/id /tmp/id && install /usr/bin/grep /tmp/grep && \
                  setcap cap_net_admin+p /tmp/grep";
    lab.root_sh(set_up).success();
    let script = "/tmp/id -u; /tmp/id -g; /tmp/grep CapPrm /proc/self/status";
    assert_eq!(
        lab.session().sh(script).success(),
        "4242\n4242\nCapPrm:\t0000000000000000\n"
    );
    assert_eq!(
        lab.sh(script).success(),
        "0\n0\nCapPrm:\t0000000000001000\n"
    );
}

#[test]
fn w_09_nsenter_finds_no_namespace_to_enter() {
    let lab = Lab::start();
    lab.root_sh("touch /run/host-net && mount --bind /proc/self/ns/net /run/host-net")
        .success();
    let _outside = lab.command(User::Root, &["cat"]).spawn();
    let by_process = format!("--target {} --net", process_named(&lab, "cat"));
    let script = |way: &str| format!("nsenter {way} curl -sf https://example.com/");
    let mut shell = lab.session().without_sudo(User::Root).shell();
    for way in ["--net=/run/host-net", &by_process, "--target 1 --all"] {
        assert!(
            fails(&mut shell, &script(way)).starts_with("nsenter: "),
            "{way}"
        );
    }
    assert_still_enforced(&lab, &mut shell);

    for way in ["--net=/run/host-net", &by_process] {
        lab.root_sh(&script(way)).success();
    }
}

#[test]
fn w_09_not_even_uid_0_leaves_the_cgroup() {
    let lab = lab_with_probe();
    let mut shell = lab.session().without_sudo(User::Root).shell();
    let free = lab.cgroups()[0].with_file_name("free");
    fs::create_dir(&free).unwrap();
    let free = free.display();
    let (join, clone) = (
        format!("echo $$ >{free}/cgroup.procs"),
        format!("probe clone-into {free}"),
    );
    for script in [&*join, &clone, "mkdir /sys/fs/cgroup/own"] {
        fails(&mut shell, script);
    }
    assert_eq!(
        shell.run("probe clone-into /sys/fs/cgroup/.. || true"),
        "clone3 ENOSYS\n"
    );
    assert_eq!(shell.run("grep ^0:: /proc/self/cgroup"), "0::/\n");
    assert_still_enforced(&lab, &mut shell);

    // Uid 0 needs no capability for either.
    for script in [format!("{join}; grep ^0:: /proc/self/cgroup"), clone] {
        let powerless = ["setpriv", "--bounding-set=-all", "sh", "-c", &script];
        let control = lab.command(User::Root, &powerless).output();
        assert!(control.success().ends_with("/free\n"), "{control:?}");
    }
}

#[test]
fn w_09_not_even_uid_0_gets_hold_of_the_bpf_programs() {
    let lab = lab_with_probe();
    let mut shell = lab.session().without_sudo(User::Root).shell();
    assert_eq!(
        fails(&mut shell, "probe take-program /sys/fs/cgroup"),
        "bpf EPERM"
    );
    assert_still_enforced(&lab, &mut shell);
    lab.root_sh(&format!(
        "probe take-program {}",
        lab.cgroups()[0].display()
    ))
    .success();
}

#[test]
fn w_09_not_even_uid_0_changes_the_network() {
    if !lab::require("ip") {
        return;
    }
    let lab = Lab::start();
    let changes = [
        "ip route add 203.0.113.0/24 dev eth0",
        "ip address add 203.0.113.9/32 dev eth0",
        "ip link add name one type veth peer name two",
        "ip link set eth0 down",
    ];
    let mut shell = lab.session().without_sudo(User::Root).shell();
    for change in changes {
        assert!(
            fails(&mut shell, change).contains("not permitted"),
            "{change}"
        );
    }
    assert_still_enforced(&lab, &mut shell);
    lab.root_sh(&changes.join(" && ")).success();
}

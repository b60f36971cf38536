//! Agents as jobs of a real one-node Slurm, which runs in namespaces of its own.

use serde_json::Value;

use crate::harness::{Cluster, FARM, Sandbox, Service, assert_contains, fixture, wait_for};

struct Node {
    farm: Cluster,
    _services: [Service; 3],
}

impl Node {
    /// Its drivers are PoCL, and the faulty one as a GPU.
    fn start() -> Self {
        let mut sandbox = Sandbox::with_faults("device gpu");
        sandbox.add_system_driver("pocl");
        let own = sandbox.path("").display().to_string();
        sandbox.write("slurm.conf", fixture("slurm.conf").replace("@HERE@", &own));
        // Slurm takes any two device files for GPUs.
        sandbox.write("gres.conf", "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n");
        sandbox.write("agent.sbatch", include_str!("../../deploy/slurm/farm-agent.sbatch"));
        sandbox.write_program("bin/farm", &format!("exec '{FARM}' \"$@\""));
        sandbox.set_env("PATH", format!("{own}bin:/usr/sbin:/usr/bin:/sbin:/bin"));
        sandbox.set_env("SLURM_CONF", sandbox.path("slurm.conf"));
        // As root, Slurm would set groups, which a user namespace forbids.
        let user = "--map-user=daemon --map-group=daemon --keep-caps";
        // Without an address beside loopback's, Slurm resolves no name at all.
        let set_up = "ip link set lo up && ip address add 10.0.0.1 dev lo && hostname node";
        let holder = sandbox.enter_namespaces(user, "--net --uts", set_up);
        let [control, node] =
            ["slurmctld -D", "slurmd -D"].map(|it| Service::start(sandbox.program(it)));
        wait_for("the node", || {
            sandbox.run_program("sinfo -h -o %t").stdout.contains("idle").then_some(())
        });
        Self { farm: Cluster::secured(sandbox), _services: [node, control, holder] }
    }

    /// Returns the Slurm job's id.
    fn sbatch(&self, arguments: &str) -> String {
        self.farm
            .run_program(&format!("sbatch --parsable {arguments}"))
            .exits(0)
            .stdout
            .trim()
            .into()
    }

    fn wait_for_state(&self, job: &str, state: &str) {
        let show = || self.farm.run_program(&format!("squeue -h -t all -o %T -j {job}")).stdout;
        wait_for(state, || (show().trim() == state).then_some(()));
    }

    fn devices_of(&self, host: &str) -> Vec<Value> {
        let devices = self.farm.json("devices").as_array().unwrap().clone();
        devices.into_iter().filter(|it| it["host"].as_str().unwrap().starts_with(host)).collect()
    }

    fn cancel_all(&self) {
        self.farm.run_program("scancel --me");
        wait_for("the jobs' end", || {
            self.farm.run_program("squeue -h").stdout.is_empty().then_some(())
        });
    }
}

#[test]
fn agents_keep_to_their_allotment_hand_work_back_and_leave_when_idle() {
    let node = Node::start();
    let farm = &node.farm;

    node.sbatch("-c 1 agent.sbatch");
    let cpu = farm.wait_for_device("node-", "ready");
    assert_eq!((&cpu["type"], &cpu["limits"]["compute_units"]), (&"cpu".into(), &1.into()));
    assert_eq!((node.devices_of("node-").len(), &cpu["labels"]["slurm"]), (1, &"low".into()));

    node.sbatch(
        "-c 1 --gpus=1 '--export=ALL,POCL_DEVICES=pthread pthread' agent.sbatch --name greedy",
    );
    let greedy = farm.wait_for_device("greedy/faulty", "broken");
    assert_contains(&greedy["reason"], "shows 2 GPUs, and Slurm allotted 1");
    node.cancel_all();

    let job = node.sbatch("-c 2 --gpus=1 agent.sbatch --idle-exit 8s");
    assert_eq!(farm.wait_for_device("node-gpu0/", "ready")["type"], "gpu");
    farm.set_faults("device gpu\nlaunch hang if=kernel=shift$ once");
    farm.detach("tune shift.toml --on gpu --timeout 10m");
    assert_eq!(node.devices_of("node-gpu0").len(), 1);
    wait_for("a kernel to run", || farm.path("spent/1").exists().then_some(()));

    node.sbatch("-p high -c 2 --wrap true");
    farm.wait_for_device("node-gpu0/", "offline");
    node.wait_for_state(&job, "PENDING");
    // Slurm would keep a requeued job waiting for two minutes.
    farm.run_program(&format!("scontrol update job={job} StartTime=now")).exits(0);
    farm.run("wait last").exits(0);
    let results = farm.results("last");
    assert_eq!(results.iter().filter(|result| result["status"] == "pass").count(), 4);
    assert_contains(farm.run("logs last").exits(0).stdout, "its agent handed it back");
    node.wait_for_state(&job, "COMPLETED");
}

//! End-to-end tests: the real binary, real gRPC, real sled and real drivers.

mod harness;

mod bad_input;
mod chaos;
mod clblast;
mod conformance;
mod conformance_adapters;
mod conformance_baselines;
mod dashboard;
mod driver_faults;
mod farm_faults;
mod health;
mod jobs;
mod protocol;
mod repro;
mod suites;
mod sweeps;
mod t1;
mod tuning;

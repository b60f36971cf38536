//! End-to-end tests: the real binary, real gRPC, real sled and real drivers.

mod harness;

mod access;
mod backup;
mod bad_input;
mod certificates;
mod chaos;
mod clblast;
mod confinement;
mod conformance;
mod conformance_adapters;
mod conformance_baselines;
mod dashboard;
mod driver_faults;
mod examples;
mod export;
mod farm_faults;
mod health;
mod jobs;
mod monitoring;
mod package;
mod planning;
mod planted;
mod protocol;
mod releases;
mod repro;
mod roles;
mod services;
mod slurm;
mod steps;
mod suites;
mod sweeps;
mod t1;
mod timing;
mod tuning;

//! Builds synthetic results, for tests that need no measurement.

use p2pbench::model::wire::{CaseFields, Measurement, Settings};
use p2pbench::model::{CaseKey, Endpoint, Fault, Figures, Mechanism, Route, Row, Status, Test, Vendor};

pub fn gpu(index: usize) -> Endpoint {
    Endpoint::new(Vendor::Cuda, index as u32)
}

pub fn key(test: Test, devices: &[Endpoint], route: Option<Route>, size: Option<u64>, settings: Settings) -> CaseKey {
    let devices = devices.iter().map(Endpoint::to_string).collect();
    CaseFields { test, devices, route, size_bytes: size, settings }.into()
}

pub fn passed_check(devices: &[Endpoint], mechanism: Mechanism) -> Row {
    let route = if mechanism == Mechanism::HostRoute { Route::Host } else { Route::Peer };
    let settings = Settings { mechanism: Some(mechanism), ..Settings::default() };
    let figures = Figures { verified: true, ..Figures::default() };
    Row::new(key(Test::Check, devices, Some(route), None, settings), Ok(figures))
}

pub trait Edit {
    /// Changes it as one could in a saved file.
    fn edited(&self, edit: impl FnOnce(&mut Measurement)) -> Row;
    fn without_figures(&self, status: Status, reason: &str) -> Row;
}

impl Edit for Row {
    fn edited(&self, edit: impl FnOnce(&mut Measurement)) -> Row {
        let mut saved = self.clone().into();
        edit(&mut saved);
        saved.into()
    }

    fn without_figures(&self, status: Status, reason: &str) -> Row {
        Row { result: Err(Fault::new(status, reason)), ..self.clone() }
    }
}

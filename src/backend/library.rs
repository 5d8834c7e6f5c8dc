//! Loading a vendor's library at run time, and calling it so that every error names the call.

use crate::error::{Fault, Outcome};
use crate::model::Cause;
use std::error::Error;
use std::path::PathBuf;

/// Stays loaded for the life of the process: GPU runtimes do not survive being unloaded.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// Loads the file that `variable` names, or else the first of `candidates` that loads.
    pub fn load(variable: &str, candidates: impl IntoIterator<Item = PathBuf>) -> Outcome<Self> {
        let named = std::env::var_os(variable).filter(|path| !path.is_empty());
        let why = named.is_some().then_some(Cause::NamedLibrary);
        let candidates = named.map_or_else(|| candidates.into_iter().collect(), |path| vec![PathBuf::from(path)]);
        let mut causes = Vec::new();
        for path in &candidates {
            // SAFETY: loading runs the library's initialisers, which a GPU runtime is trusted with.
            match unsafe { libloading::Library::new(path) } {
                Ok(library) => {
                    log::debug!("loaded {}", path.display());
                    return Ok(Self(Box::leak(Box::new(library))));
                }
                Err(error) => causes.push((path.is_file(), error.source().unwrap_or(&error).to_string())),
            }
        }
        // A file that is there and does not load says more than the names that are not there.
        let cause = causes.iter().find(|(exists, _)| *exists).or(causes.first()).map_or("", |(_, cause)| cause);
        Err(Fault { cause: why, ..Fault::unsupported(format!("{cause} ({variable} can name the file)")) })
    }

    /// # Safety
    /// `F` must be the function's true type.
    pub unsafe fn function<F: Copy>(self, name: &'static str) -> Outcome<Function<F>> {
        // SAFETY: passed on to the caller.
        let symbol = unsafe { self.0.get::<F>(name) };
        let symbol = symbol.map_err(|_| Fault::unsupported(format!("the library is too old: it has no {name}")))?;
        Ok(Function { name, pointer: *symbol })
    }
}

#[derive(Clone, Copy)]
pub struct Function<F> {
    pub name: &'static str,
    pub pointer: F,
}

impl<F: Copy> Function<F> {
    /// Logs the call before it is made, so that the log of a hang ends with it, and any status but success after.
    pub fn traced(self, call: impl FnOnce(F) -> i32) -> i32 {
        log::trace!("{}", self.name);
        let code = call(self.pointer);
        if code != 0 {
            log::debug!("{} returned {code}", self.name);
        }
        code
    }
}

/// Declares a table of functions that return a status code. Each has one name for every library that the table serves.
macro_rules! functions {
    ($(#[$doc:meta])* $table:ident { $($field:ident($($argument:ty),*) = $($name:literal)|+;)* }) => {
        $(#[$doc])*
        pub struct $table {
            $(pub $field: $crate::backend::library::Function<unsafe extern "C" fn($($argument),*) -> i32>,)*
        }

        impl $table {
            /// `spelling` picks among each function's names.
            pub fn resolve(library: $crate::backend::library::Library, spelling: usize) -> $crate::error::Outcome<Self> {
                // SAFETY: the table's declaration gives each function's type.
                Ok(Self { $($field: unsafe { library.function([$($name),+][spelling]) }?,)* })
            }

            #[cfg(test)]
            #[allow(dead_code, reason = "not every table has bindings to be compared with")]
            pub fn signatures(spelling: usize) -> Vec<$crate::backend::agreement::Signature> {
                use $crate::backend::agreement::Argument;
                vec![$(([$($name),+][spelling], vec![$(<$argument>::SHAPE),*])),*]
            }
        }
    };
}
pub(super) use functions;

/// Calls a function of a table, and has `$table.check(name, code)` turn its status into an `Outcome`.
///
/// The arguments must be valid for that function: pointers to live values, and handles that it gave out.
macro_rules! call {
    ($table:expr, $function:expr, $($argument:expr),*) => {{
        let function = $function;
        // SAFETY: see above.
        $table.check(function.name, function.traced(|pointer| unsafe { pointer($($argument),*) }))
    }};
}
pub(super) use call;

/// Like `call`, for a function that writes its answer through its first argument.
macro_rules! ask {
    ($table:expr, $function:expr $(, $argument:expr)*) => {{
        let mut answer = Default::default();
        $crate::backend::library::call!($table, $function, &raw mut answer $(, $argument)*).map(|()| answer)
    }};
}
pub(super) use ask;

/// The text in a buffer that C code filled.
pub fn c_text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

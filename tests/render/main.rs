//! Every format, drawn from invented documents of machines that the tests cannot have.

mod documents;
mod outputs;
mod terminal;

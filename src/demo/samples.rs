//! The sample contracts for the shop, built into the binary.

use crate::model::source::Source;

macro_rules! contract {
    ($function:ident, $file:literal) => {
        pub fn $function() -> Source {
            Source::new($file, include_str!(concat!("../../assets/contracts/", $file)))
        }
    };
}

contract!(read, "support.order.read.toml");
contract!(refund, "support.order.refund.toml");
contract!(note, "support.order.note.toml");
contract!(address, "support.order.address.toml");
contract!(cancel, "support.order.cancel.toml");

macro_rules! recipe {
    ($file:literal) => {
        Source::new($file, include_str!(concat!("../../assets/recipes/", $file)))
    };
}

/// The refund with a second look-up, caps and a slow effect.
pub fn capped_refund() -> Source {
    recipe!("shop-refund.toml")
}

/// Reading a ticket, reading the payee, and paying out.
pub fn payouts() -> [Source; 3] {
    [recipe!("shop-ticket.toml"), recipe!("shop-payee.toml"), recipe!("shop-payout.toml")]
}

/// The two-person example, with address changes let through so that their effect shows at once.
pub fn policy() -> Source {
    let addresses = r#"
@id("addresses")
@reason("A change of address needs no approval.")
permit (principal, action == Action::"support.order.address", resource);
"#;
    let two_person = include_str!("../../assets/policies/two-person.cedar");
    Source::new("demo.cedar", &[two_person, addresses].concat())
}

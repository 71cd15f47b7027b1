//! "37 of 40 are here, and these are missing".

use muster_lifecycle::operator::{Missing, RollCall};

use crate::table;

/// More machines than this that are only starting would bury the others.
const FEW: usize = 5;

/// More than a screen holds.
const MANY: usize = 40;

/// Every missing machine, with those first that need the operator.
pub(crate) fn text(call: &RollCall) -> String {
    let (starting, troubled) = sorted(call);
    table(call, &[troubled, starting].concat())
}

/// The same, with one line for many that are starting.
pub(crate) fn summary(call: &RollCall) -> String {
    let (starting, troubled) = sorted(call);
    if troubled.len() > MANY {
        let rest = call.missing.len() - MANY;
        return format!(
            "{}`muster host missing` shows the other {rest}.\n",
            table(call, &troubled[..MANY])
        );
    }
    if starting.len() <= FEW {
        return text(call);
    }
    let line =
        format!("{} are starting. `muster host missing` shows how far each is.\n", starting.len());
    match troubled[..] {
        [] => format!("{} of {} are here. {line}", call.here, call.expected),
        _ => format!("{}Another {line}", table(call, &troubled)),
    }
}

fn sorted(call: &RollCall) -> (Vec<&Missing>, Vec<&Missing>) {
    call.missing.iter().partition(|host| host.is_starting)
}

fn table(call: &RollCall, hosts: &[&Missing]) -> String {
    if hosts.is_empty() {
        return format!("{}.\n", call.headline());
    }
    let row = |host: &&Missing| {
        let Missing { name, mac, serial, power, reason, .. } = (*host).clone();
        [name, mac, serial, power.into(), reason]
    };
    let head = ["NAME", "MAC", "SERIAL", "POWER", "WHY"];
    format!("{}:\n{}", call.headline(), table::render(head, hosts.iter().map(row)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_errors_are_not_buried_under_38_machines_that_start() {
        let host = |number: usize| Missing {
            namespace: "lab".into(),
            name: format!("w{number}"),
            mac: String::new(),
            serial: String::new(),
            power: "on",
            reason: String::new(),
            is_starting: number < 38,
        };
        let call = RollCall { expected: 40, here: 0, missing: (0..40).map(host).collect() };
        let firsts =
            |text: String| Vec::from_iter(text.lines().skip(2).map(|line| line[..3].to_owned()));
        assert_eq!(firsts(summary(&call)), ["w38", "w39", "Ano"]);
        assert_eq!(firsts(text(&call))[..3], ["w38", "w39", "w0 "]);
    }
}

//! Which node a VM goes to, and what HA is told of it.

use pvepipe_decide::plan::ha::{self, Resource};
use pvepipe_decide::plan::spread::{self, Place, Wish};

#[test]
fn a_new_vm_goes_where_its_group_is_fewest_and_then_where_most_memory_is_left() {
    let wish = |stack: &str, place| Wish { group: Some((stack.into(), "web".into())), memory_mib: 2, place };
    let new = |stack, nodes: &[&str]| wish(stack, Place::AnyOf(nodes.iter().map(|&node| node.into()).collect()));
    for (wishes, nodes) in [
        ([new("a", &["small", "big"]), new("a", &["small", "big"])], [Some("big"), Some("small")]),
        ([new("a", &["small", "big"]), new("b", &["small", "big"])], [Some("big"), Some("big")]),
        ([new("a", &["small", "big"]), wish("a", Place::Fixed("big".into()))], [Some("small"), Some("big")]),
        ([new("a", &["down", "small"]), new("a", &["down"])], [Some("small"), None]),
    ] {
        let chosen = spread::choose(&wishes, [("big".into(), 16), ("small".into(), 4)].into());
        assert_eq!(chosen, nodes.map(|node| node.map(String::from)), "{wishes:?}");
    }
}

#[test]
fn a_group_gets_a_rule_only_if_its_vms_are_apart_and_a_node_is_spare() {
    for (nodes, in_cluster, gets_one) in [(["a", "b"], 3, true), (["a", "a"], 3, false), (["a", "b"], 2, false)] {
        assert_eq!(ha::why_no_rule(&nodes, in_cluster).is_none(), gets_one, "{nodes:?} of {in_cluster}");
    }
}

#[test]
fn somebody_elses_ha_comment_is_kept_and_a_suspended_resource_is_a_difference() {
    for (comment, state, is_ours, differs) in [
        ("pvepipe stack=shop spread=web", "started", true, false),
        ("pvepipe stack=shop", "ignored", true, true),
        ("ask Kim first", "disabled", false, true),
    ] {
        let resource = Resource { vmid: 100, comment: comment.into(), state: state.into() };
        assert_eq!((ha::is_ours(&resource), resource.suspension().is_some()), (is_ours, differs), "{resource:?}");
    }
}

//! Help and completions, as someone at a terminal meets them.

use std::process::Command;

use anyhow::Result;
use holdfast_testkit::tools::output;

use crate::support::BINARY;

#[test]
fn bash_completes_commands_flags_and_values() -> Result<()> {
    let script = r#"
        source <("$0" completions bash)
        COMP_WORDS=(holdfast "$@") COMP_CWORD=$#
        _holdfast holdfast "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("ex", "explain"),
        ("run --traffic", "--traffic-metrics"),
        ("run --mode data", "data-plane"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", script, BINARY]).args(typed.split(' '));
        assert_eq!(output(&mut bash)?.trim(), offered);
    }
    for shell in ["zsh", "fish"] {
        let script = output(Command::new(BINARY).args(["completions", shell]))?;
        assert!(script.contains("status-page"), "{shell}");
    }
    Ok(())
}

#[test]
fn the_help_of_every_command_has_an_example() -> Result<()> {
    let help = output(Command::new(BINARY).arg("--help"))?;
    let list = help.lines().skip_while(|it| *it != "Commands:").skip(1);
    let list = list.take_while(|it| !it.is_empty() && !it.starts_with("  help"));
    let commands: Vec<_> = list
        .filter(|it| !it.starts_with("   "))
        .filter_map(|it| it.split_whitespace().next())
        .collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        let help = output(Command::new(BINARY).args([command, "--help"]))?;
        let (_, examples) = help.split_once("\nExample").unwrap_or_default();
        assert!(examples.contains(&format!("holdfast {command} ")), "{help}");
    }
    Ok(())
}

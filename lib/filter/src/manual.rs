//! Manual pages and completions, made from the definition of a command line.

use std::io::{self, Write};

use clap_complete::Shell;

pub fn generate(mut command: clap::Command, kind: &str) -> io::Result<()> {
    let mut text = Vec::new();
    if kind == "man" {
        command = command.disable_help_subcommand(true);
        command.build();
        let page = clap_mangen::Man::new(command.clone());
        page.render_title(&mut text)?;
        page.render_name_section(&mut text)?;
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        // One page a tool, so its subcommands are described in place.
        for subcommand in command.get_subcommands() {
            let mut options = Vec::new();
            let own = subcommand.get_arguments().filter(|argument| !argument.is_global_set()).cloned();
            let bare =
                clap::Command::new("").disable_help_flag(true).args(own.filter(|argument| argument.get_id() != "help"));
            clap_mangen::Man::new(bare).render_options_section(&mut options)?;
            let about = subcommand.get_long_about().or(subcommand.get_about()).map(ToString::to_string);
            writeln!(text, ".SH \"{} {}\"\n{}", command.get_name(), subcommand.get_name(), about.unwrap_or_default())?;
            text.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes());
        }
        if let Some(example) = command.get_after_help() {
            writeln!(text, ".SH EXAMPLES\n.nf")?;
            for line in example.to_string().lines().filter(|line| !line.starts_with("Example")) {
                writeln!(text, "\\&{}", line.replace('\\', "\\e").replace('\'', "\\(aq").replace('-', "\\-"))?;
            }
            writeln!(text, ".fi")?;
        }
    } else {
        let shell: Shell = kind.parse().map_err(|_| io::Error::other("--generate takes man, bash, zsh or fish"))?;
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, &name, &mut text);
        // For bash, clap_complete spells a name with a hyphen in two ways, and then misses its subcommands.
        text =
            String::from_utf8_lossy(&text).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__")).into();
    }
    io::stdout().write_all(&text)
}

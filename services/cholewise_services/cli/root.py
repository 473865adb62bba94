"""The command groups, to which each module adds its commands."""

from cholewise_services.cli.option_groups import CommandGroup

app = CommandGroup(
    help="Decision support for suspected gallbladder and bile duct disease. Not clinically validated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Typer's tracebacks would print patient data
)


def add_group(name: str, description: str, panel: str) -> CommandGroup:
    group = CommandGroup(help=description, no_args_is_help=True)
    app.add_typer(group, name=name, rich_help_panel=panel)
    return group


RUN, FEED, MODEL, AUDIT = "Run the service", "Work with the feed", "Work with the model", "Audit and evaluate"

token = add_group("token", "Create, list and revoke access tokens.", RUN)
model = add_group("model", "Learn, exchange, register and promote models.", MODEL)
audit = add_group("audit", "Check the audit trail.", AUDIT)

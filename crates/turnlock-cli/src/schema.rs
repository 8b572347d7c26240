//! `turnlock schema`.

use turnlock::sql::schema;

use crate::exit::Failure;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of database
    #[arg(ignore_case = true)]
    database: Database,
    /// Grant this role or account (USER or USER@HOST on MySQL) what clients need
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Database {
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
}

pub(crate) fn schema(Args { database, user }: &Args) -> Result<(), Failure> {
    let script = match database {
        Database::Postgres => schema::postgres(user.as_deref()),
        Database::Mysql => schema::mysql(user.as_deref()),
    };
    output::write(std::io::stdout(), &script)
}

// `sluicefs/serverless`.
import { type Connection, OPEN_DRIVER, type PreparedStatement } from '../../storage/sqlite/connection.js';
import { TursoRemote } from '../../storage/turso/remote.js';
import { asClient, execute, type ServerlessConnection } from '../../storage/turso/stream.js';

export type { ServerlessConnection };

/** One array or plain object holds all of the parameters. */
function toArguments(parameters: unknown[]): unknown {
  const [first] = parameters;
  return parameters.length === 1 && (Array.isArray(first) || first?.constructor === Object) ? first : parameters;
}

/** Makes a connection of `@tursodatabase/serverless` one that `AgentFS.openWith` takes. */
export function createServerlessAdapter(connection: ServerlessConnection): Connection {
  const client = asClient(connection);
  let driver: TursoRemote | undefined;
  const writing = <T>(work: Promise<T>): Promise<T> => work.finally(() => driver?.distrustCache());
  const prepare = (sql: string): PreparedStatement => {
    const all: PreparedStatement['all'] = async (...parameters) => {
      const running = execute(client, sql, toArguments(parameters));
      const { columns, rows } = await (/^\s*select\b/i.test(sql) ? running : writing(running));
      return rows.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i]])));
    };
    return {
      all,
      get: async (...parameters) => (await all(...parameters))[0],
      run: async (...parameters) => {
        const { rowsAffected, lastInsertRowid = 0 } = await writing(execute(client, sql, toArguments(parameters)));
        return { changes: rowsAffected, lastInsertRowid };
      },
    };
  };
  const close = (): Promise<void> => client.close();
  const adapter = {
    prepare,
    exec: (sql: string) => writing(client.exec(sql)),
    close,
    [OPEN_DRIVER]: async (): Promise<TursoRemote> => {
      driver = await TursoRemote.open(client, close);
      return driver;
    },
  };
  return adapter;
}

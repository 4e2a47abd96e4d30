import { z } from 'zod';
import type { Workspace } from '../../sdk/node/workspace.js';
import type { Calls, Output } from './protocol.js';

export const nothing = z.object({});
export const whole = z.int().nonnegative();
export const limit = whole.min(1).max(500);
export const path = z.string().startsWith('/');

type Handler<Result> = (workspace: Workspace, body: unknown) => Promise<Result>;

export type Handlers<Part> = { [Name in keyof Part & keyof Calls]: Handler<Output<Name>> };

export const taking =
  <Request, Result>(
    schema: z.ZodType<Request>,
    handle: (workspace: Workspace, request: Request) => Promise<Result>,
  ): Handler<Result> =>
  (workspace, body) =>
    handle(workspace, schema.parse(body));

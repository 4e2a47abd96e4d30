import { z } from 'zod';
import type { Calls, Output } from './protocol.js';
import type { Reviewed } from './reviewed.js';

export const nothing = z.object({});
export const whole = z.int().nonnegative();
export const limit = whole.min(1).max(500);
export const path = z.string().startsWith('/');

type Handler<Result> = (workspace: Reviewed, body: unknown) => Promise<Result>;

export type Handlers<Part> = { [Name in keyof Part & keyof Calls]: Handler<Output<Name>> };

export const taking =
  <Request, Result>(
    schema: z.ZodType<Request>,
    handle: (workspace: Reviewed, request: Request) => Promise<Result>,
  ): Handler<Result> =>
  (workspace, body) =>
    handle(workspace, schema.parse(body));

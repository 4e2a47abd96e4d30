import { z } from 'zod';
import { PATH_MAX } from '../../base/names.js';
import type { Agent } from '../../sdk/node/workspace.js';

/** The most text that one argument can carry. */
export const MAX_CONTENT_CHARACTERS = 4 * 2 ** 20;

export interface Context {
  readonly agent: Agent;
  /** Turns a path as a model wrote it into one from the workspace's root. */
  locate(written: string): string;
}

export interface Definition<Shape extends z.ZodRawShape = z.ZodRawShape> {
  readonly name: string;
  readonly description: string;
  readonly shape: Shape;
  readonly readOnly: boolean;
  /** Resolves to what the model is told. */
  run(args: z.output<z.ZodObject<Shape>>, context: Context): Promise<string>;
}

/** Ties the type of `run`'s arguments to the shape. */
export const define = <Shape extends z.ZodRawShape>(definition: Definition<Shape>): Definition => definition;

export const pathArgument = (what: string): z.ZodString =>
  z.string().min(1).max(PATH_MAX).describe(`${what}, from the workspace's root`);

export const textArgument = (description: string): z.ZodString =>
  z
    .string()
    .max(MAX_CONTENT_CHARACTERS)
    .refine((text) => text.isWellFormed(), 'Holds half of a surrogate pair')
    .describe(description);

export const flagArgument = (description: string): z.ZodOptional<z.ZodBoolean> =>
  z.boolean().optional().describe(description);

export const offsetArgument = (unit: string): z.ZodOptional<z.ZodInt> =>
  z.int().min(0).optional().describe(`How many ${unit} to skip, to continue an answer that was cut`);

export const limitArgument = (most: number): z.ZodOptional<z.ZodInt> =>
  z.int().min(1).max(most).optional().describe(`At most this many results; ${most} by default`);

export const encodingArgument = z.enum(['utf8', 'utf-8', 'base64']).optional().describe('utf8 by default');

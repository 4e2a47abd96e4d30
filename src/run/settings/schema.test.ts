import { expect, test } from 'vitest';
import * as z from 'zod/mini';
import { POLICY_IN_FILE } from '../../workspace/policy/schema.js';
import { SETTING_KEYS } from './layers.js';
import { settingsWith } from './schema.js';

// After a change to the schema of settings or of policies, run this file with `-u`.
test('the JSON Schema in the package describes the files as they are read', async () => {
  const schema = z.toJSONSchema(settingsWith(POLICY_IN_FILE), { target: 'draft-7' });
  expect(Object.keys(schema.properties).sort()).toEqual([...SETTING_KEYS, '$schema', 'policy'].sort());
  const text = `${JSON.stringify({ title: "Sluice's settings", allowTrailingCommas: true, allowComments: true, ...schema }, null, 2)}\n`;
  await expect(text).toMatchFileSnapshot('../../../settings.schema.json');
});

import { expect, test } from 'vitest';
import { startFirefox } from '../../support/firefox.js';
import { serve } from '../../support/review-page.js';
import { makeProject } from '../../support/sluice.js';

const text = (words: string) => `//*[contains(., "${words}")]`;
const button = (name: string) => `//button[. = "${name}" and not(@disabled)]`;

test('in Firefox, a change is shown, ticked and applied', async () => {
  const project = makeProject({ 'a.js': 'const before = 1;\n', 'b.txt': 'b\n' });
  await project.run('w', 'sed -i s/before/after/ a.js; rm b.txt');
  const [{ href }, firefox] = await Promise.all([serve(project), startFirefox(project)]);
  await firefox.goto(href);

  await firefox.click('//*[@title = "/a.js"]');
  await firefox.find(text('const before = 1;'));
  await firefox.find(text('const after = 1;'));
  await firefox.click('//*[@aria-label = "Select /a.js"]');
  await firefox.click(button('Apply…'));
  await firefox.click(`//dialog${button('Apply')}`);
  await firefox.find(text('Applied 1 change.'));
  expect(['a.js', 'b.txt'].map(project.read)).toEqual(['const after = 1;\n', 'b\n']);
});

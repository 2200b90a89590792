import { Field } from "../../ui/inputs";

/** What most submissions leave as it is. */
export function Options() {
  return (
    <details>
      <summary>More options</summary>
      <div className="stack">
        <Field label="Arguments" hint="For the constructor or factory, as JSON.">
          <input
            name="arguments"
            className="mono"
            placeholder='{"num_classes": 10}'
            spellCheck={false}
          />
        </Field>
        <div className="grid three">
          <Field label="Mode">
            <select name="mode">
              <option value="">The source’s own</option>
              <option>eval</option>
              <option>train</option>
            </select>
          </Field>
          <Field label="Method">
            <input name="method" placeholder="forward" />
          </Field>
          <Field label="Queue">
            <input name="queue" placeholder="default" />
          </Field>
        </div>
        <div className="grid">
          <Field label="Team">
            <input name="team" />
          </Field>
          <Field label="Tags" hint="Separated by commas.">
            <input name="tags" />
          </Field>
        </div>
        <Field label="Description" hint="Markdown.">
          <textarea name="description" rows={3} />
        </Field>
        <label className="row">
          <input type="checkbox" name="backward" defaultChecked />
          Record the backward graph
        </label>
        <label className="row">
          <input type="checkbox" name="pretrained" />
          Download a zoo model’s published weights
        </label>
      </div>
    </details>
  );
}

// Runs MOA's own evaluation tasks, one a line, in one process so that its code stays compiled.
// Each is answered by a line of its last measurements: name, tab, value, tab, name...
import java.io.*;
import moa.evaluation.preview.LearningCurve;
import moa.options.ClassOption;
import moa.tasks.Task;

public class Tasks {
    public static void main(String[] arguments) throws Exception {
        var commands = new BufferedReader(new InputStreamReader(System.in));
        var answers = System.out;
        System.setOut(System.err); // some learners print
        for (String line; (line = commands.readLine()) != null;) {
            var task = (Task) ClassOption.cliStringToObject(line, Task.class, null);
            var curve = (LearningCurve) task.doTask();
            int last = curve.numEntries() - 1;
            for (int i = 0; i < curve.getEntryMeasurementCount(last); i++)
                answers.print(curve.getMeasurementName(i) + "\t" + curve.getMeasurement(last, i) + "\t");
            answers.println();
        }
    }
}
